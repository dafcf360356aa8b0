"""What a model's samples for a set of problems add up to: `fast_p`, pass@k and the mean speed-up."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.run import Run
from harness.model.verdict import Verdict

THRESHOLDS = (0, 0.5, 0.8, 1, 1.5, 2)
MISSING, NOT_JUDGED = "missing", "not judged"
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
        # With no sandbox on record no worker was started, so it is the problem that cannot run here.
        never_tried = self.run.verdict is Verdict.UNSUPPORTED and self.run.sandbox is None
        is_ours = self.run.verdict is Verdict.HARNESS_ERROR
        return NOT_JUDGED if never_tried or is_ours else self.run.verdict.value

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
        return [sample for sample in self.samples if sample.outcome != NOT_JUDGED]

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
        return [it.samples[0] for it in self.problems if it.samples[0].outcome != NOT_JUDGED]

    @property
    def speedups(self) -> list[float]:
        return sorted(sample.speedup for sample in self.firsts if sample.speedup)

    def fast(self, p: float) -> float:
        """The share of problems that are right, and over `p` times as fast as the reference."""
        count = sum(sample.passed and (p == 0 or (sample.speedup or 0) > p) for sample in self.firsts)
        return count / (len(self.firsts) or 1)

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
        return Counter(sample.outcome for problem in self.problems for sample in problem.samples)

    @property
    def disturbed(self) -> int:
        """How many of the speed-ups rest on a run that stayed disturbed."""
        return sum(bool(sample.speedup and sample.run and sample.run.disturbed) for sample in self.firsts)
