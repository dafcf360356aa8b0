"""Times as rates, and as a share of the speed of light."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from harness.model.run import Benchmark


class Speed(NamedTuple):
    """How fast an entry is, as geometric means over its shapes."""

    gb_s: float
    tflop_s: float
    light_share: float
    limit: str  # "memory" or "compute", or "mixed" over shapes that differ


def speed_of(benchmarks: Sequence[Benchmark], times_us: Sequence[float] = ()) -> Speed | None:
    """The speed at these times, or else the benchmarks' own. None if the task states no work."""
    amounts = [(b.read_bytes / 1e3, b.operations / 1e6, b.floor_us) for b in benchmarks]
    if not amounts or not all(amount > 0 for own in amounts for amount in own):
        return None
    time_us, limits = (
        geometric_mean(times_us or [b.time_us for b in benchmarks]),
        {b.limit for b in benchmarks},
    )
    gb_s, tflop_s, share = (float(f"{geometric_mean(a) / time_us:.4g}") for a in zip(*amounts, strict=True))
    return Speed(gb_s, tflop_s, share, limits.pop() if len(limits) == 1 else "mixed")
