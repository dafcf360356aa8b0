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
    kilobytes = [benchmark.read_bytes / 1e3 for benchmark in benchmarks]
    megaflops = [benchmark.operations / 1e6 for benchmark in benchmarks]
    floors_us = [benchmark.floor_us for benchmark in benchmarks]
    if not benchmarks or not all(amount > 0 for amount in kilobytes + megaflops + floors_us):
        return None
    time_us = geometric_mean(times_us or [benchmark.time_us for benchmark in benchmarks])
    limits = {benchmark.limit for benchmark in benchmarks}
    return Speed(
        gb_s=_mean_rate(kilobytes, time_us),
        tflop_s=_mean_rate(megaflops, time_us),
        light_share=_mean_rate(floors_us, time_us),
        limit=limits.pop() if len(limits) == 1 else "mixed",
    )


def _mean_rate(amounts: Sequence[float], time_us: float) -> float:
    """The geometric mean of the amounts, over the time, to four digits."""
    return float(f"{geometric_mean(amounts) / time_us:.4g}")
