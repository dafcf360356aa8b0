"""Whether one entry is faster than another, from runs of the two that took turns.

A run is the unit, not a sample: the samples of one process agree better than two processes do.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.task import Shape

FASTER = "faster"
SLOWER = "slower"
CANNOT_TELL = "cannot tell"
LEAST_ROUNDS = 3
MOST_ROUNDS = 8

# Student's t for a 99% interval, by rounds from 2 up; a round gives two degrees of freedom. An answer has
# several figures, and with 95% each, one comparison in five would raise a false alarm.
_STUDENTS_T = (9.92, 4.60, 3.71, 3.36, 3.17, 3.05, 2.98, 2.92, 2.88)


@dataclass(frozen=True)
class Difference:
    """B's time against A's, at one shape or for the score."""

    shape: Shape | None  # None for the score
    a_us: float
    b_us: float
    ratio: float  # B's time over A's
    low: float
    high: float
    answer: str  # of B


def differences(a_runs: Sequence[Run], b_runs: Sequence[Run]) -> list[Difference]:
    """Compare the runs at each shape, and last by their scores. It takes two or more passing runs of each."""
    shapes = [*(benchmark.shape for benchmark in a_runs[0].benchmarks), None]
    a_columns = zip(*map(_log_times, a_runs), strict=True)
    b_columns = zip(*map(_log_times, b_runs), strict=True)
    narrowest = kind_named(a_runs[0].device_kind).narrowest_interval
    return [_difference(*columns, narrowest) for columns in zip(shapes, a_columns, b_columns, strict=True)]


def has_enough_rounds(a_runs: Sequence[Run], b_runs: Sequence[Run]) -> bool:
    """Whether there are enough runs: the intervals are narrow, or the gap is far beyond them.

    Stopping at the first answer would bias it.
    """
    if len(a_runs) < LEAST_ROUNDS:
        return False
    if len(a_runs) >= MOST_ROUNDS:
        return True
    enough = kind_named(a_runs[0].device_kind).enough_interval
    return all(
        math.log(found.high / found.ratio) <= max(enough, abs(math.log(found.ratio)) / 3)
        for found in differences(a_runs, b_runs)
    )


def _log_times(run: Run) -> list[float]:
    """The logarithms of a run's time at each shape, and last of its score."""
    times_us = [benchmark.time_us for benchmark in run.benchmarks]
    times_us.append(run.score_us or 0)
    return [math.log(time_us) for time_us in times_us]


def _difference(shape: Shape | None, a: Sequence[float], b: Sequence[float], narrowest: float) -> Difference:
    error = math.sqrt((statistics.variance(a) + statistics.variance(b)) / len(a))
    students_t = _STUDENTS_T[min(len(a) - 2, len(_STUDENTS_T) - 1)]
    half_width = math.hypot(narrowest, students_t * error)
    a_mean = statistics.fmean(a)
    b_mean = statistics.fmean(b)
    gap = b_mean - a_mean
    if abs(gap) <= half_width:
        answer = CANNOT_TELL
    elif gap > 0:
        answer = SLOWER
    else:
        answer = FASTER
    return Difference(
        shape,
        a_us=_from_log(a_mean),
        b_us=_from_log(b_mean),
        ratio=_from_log(gap),
        low=_from_log(gap - half_width),
        high=_from_log(gap + half_width),
        answer=answer,
    )


def _from_log(logarithm: float) -> float:
    """The number that has this logarithm, to six digits."""
    return float(f"{math.exp(logarithm):.6g}")
