"""What a model's samples for a set of problems add up to: `fast_p`, pass@k and the mean speed-up."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.run import Run
from harness.model.verdict import Verdict

THRESHOLDS = (0, 0.5, 0.8, 1, 1.5, 2)
MISSING, NOT_JUDGED, FELL_BACK = "missing", "not judged", "fell back"
_USUAL_K = (1, 5, 10, 100)


@dataclass(frozen=True)
class Sample:
    """One attempt at a problem."""

    run: Run | None
    exists: bool = True

    @property
    def outcome(self) -> str:
        """Its verdict, or why it has none."""
        if self.run is None:
            return NOT_JUDGED if self.exists else MISSING
        is_ours = self.run.verdict is Verdict.HARNESS_ERROR or self.blames_problem
        return NOT_JUDGED if is_ours else FELL_BACK if self.run.fell_back else self.run.verdict.value

    @property
    def blames_problem(self) -> bool:
        """Whether its run found the problem broken, or unable to run here."""
        if self.run and self.run.verdict is Verdict.HARNESS_ERROR:
            return self.run.reason.startswith(f"the task {self.run.task}")
        # With no sandbox on record, no worker was started.
        return bool(self.run and self.run.verdict is Verdict.UNSUPPORTED and self.run.sandbox is None)

    @property
    def lacks_reference(self) -> bool:
        """Whether it was timed, and its problem's reference could not be."""
        return bool(self.passed and self.run and self.run.score_us and not self.speedup)

    @property
    def passed(self) -> bool:
        return self.outcome == Verdict.PASSED

    @property
    def speedup(self) -> float | None:
        return self.run.speedup if self.run else None


@dataclass(frozen=True)
class Problem:
    """A problem, with a model's samples in the order of their numbers."""

    name: str
    number: int
    samples: Sequence[Sample]

    @property
    def judged(self) -> list[Sample]:
        """The samples that count: all but those that failed through no fault of the model's."""
        return [sample for sample in self.samples if self.counts(sample)]

    def counts(self, sample: Sample) -> bool:
        return not self.is_broken and sample.outcome != NOT_JUDGED

    @functools.cached_property
    def is_broken(self) -> bool:
        return any(sample.blames_problem for sample in self.samples)

    @property
    def warnings(self) -> tuple[str, ...]:
        return next((it.run.warnings for it in self.samples if it.run and it.run.warnings), ())

    def pass_at(self, k: int) -> float:
        """The chance that one of `k` samples passes. At least that many must have been judged."""
        count, failed = len(self.judged), sum(not sample.passed for sample in self.judged)
        return 1 - math.comb(failed, k) / math.comb(count, k)


@dataclass(frozen=True)
class Suite:
    """The outcome of a whole run folder on one model of device."""

    name: str
    device: str
    device_kind: str
    baseline: str
    problems: Sequence[Problem]

    @property
    def firsts(self) -> list[Sample]:
        """Sample 0 of each problem where it counts. As in KernelBench, speed is measured on these alone."""
        return [it.samples[0] for it in self.problems if it.counts(it.samples[0])]

    @property
    def speedups(self) -> list[float]:
        return sorted(sample.speedup for sample in self.firsts if sample.speedup)

    def fast(self, p: float) -> float | None:
        """The share of problems that are right, and over `p` times as fast as the reference.

        None if no problem counts. Above 0, one whose reference has no time does not.
        """
        counted = [sample for sample in self.firsts if p == 0 or not sample.lacks_reference]
        count = sum(sample.passed and (p == 0 or (sample.speedup or 0) > p) for sample in counted)
        return count / len(counted) if counted else None

    @property
    def pass_at_k(self) -> dict[int, float]:
        most = len(self.problems[0].samples)
        return {
            k: statistics.fmean(chances)
            for k in sorted({most, *(k for k in _USUAL_K if k < most)})
            if (chances := [problem.pass_at(k) for problem in self.problems if len(problem.judged) >= k])
        }

    @property
    def mean_speedup(self) -> float | None:
        return statistics.geometric_mean(self.speedups) if self.speedups else None

    @property
    def outcomes(self) -> Counter[str]:
        pairs = ((problem, sample) for problem in self.problems for sample in problem.samples)
        return Counter(sample.outcome if problem.counts(sample) else NOT_JUDGED for problem, sample in pairs)

    @property
    def is_complete(self) -> bool:
        """Whether every sample counts in every figure."""
        return not (self.outcomes[NOT_JUDGED] or any(sample.lacks_reference for sample in self.firsts))

    @property
    def without_own_kernels(self) -> int:
        """How many of the problems that count as right ran no kernel that the model built."""
        return sum(bool(it.passed and it.run and it.run.own_share == 0) for it in self.firsts)

    @property
    def disturbed(self) -> int:
        """How many of the speed-ups rest on a run that stayed disturbed."""
        return sum(bool(sample.speedup and sample.run and sample.run.disturbed) for sample in self.firsts)
