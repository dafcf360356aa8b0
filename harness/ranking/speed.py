"""Times as rates, and as a share of the speed of light."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness.store.run import Benchmark


@dataclass(frozen=True)
class Speed:
    gb_s: float
    tflop_s: float
    light_share: float
    limit: str  # "memory" or "compute", or "mixed" over shapes that differ


def speed_of(benchmarks: Sequence[Benchmark], times_us: Sequence[float] = ()) -> Speed | None:
    """Geometric means, like the score. None if the task states no work, or the record has no floor."""
    if not benchmarks or not all(
        b.floor_us > 0 and b.operations > 0 and b.read_bytes > 0 for b in benchmarks
    ):
        return None
    time_us = statistics.geometric_mean(times_us or [b.time_us for b in benchmarks])

    def rate(amounts: list[float]) -> float:
        return float(f"{statistics.geometric_mean(amounts) / time_us:.4g}")

    limits = {b.limit for b in benchmarks}
    return Speed(
        gb_s=rate([b.read_bytes / 1e3 for b in benchmarks]),
        tflop_s=rate([b.operations / 1e6 for b in benchmarks]),
        light_share=rate([b.floor_us for b in benchmarks]),
        limit=limits.pop() if len(limits) == 1 else "mixed",
    )
