"""Times as rates, and as a share of the speed of light."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.run import Benchmark
from harness.store.summary import limit_of, work_of


@dataclass(frozen=True)
class Speed:
    gb_s: float
    tflop_s: float
    light_share: float
    limit: str  # "memory" or "compute", or "mixed" over shapes that differ


def speed_of(benchmarks: Sequence[Benchmark]) -> Speed | None:
    return speed_from(work_of(benchmarks), limit_of(benchmarks), [b.time_us for b in benchmarks])


def speed_from(work: Sequence[float], limit: str, times_us: Sequence[float]) -> Speed | None:
    """Geometric means over the shapes. None if the task states no work, or the record has no floor."""
    operations, read_bytes, floor_us = work
    if not floor_us:
        return None
    time_us = math.exp(sum(map(math.log, times_us)) / len(times_us))
    gb_s, tflop_s, share = (
        float(f"{x / time_us:.4g}") for x in (read_bytes / 1e3, operations / 1e6, floor_us)
    )
    return Speed(gb_s, tflop_s, share, limit)
