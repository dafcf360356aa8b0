"""What a model's samples for a set of problems add up to: `fast_p`, pass@k and the mean speed-up."""

import dataclasses
import functools
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas

from harness.model.cause import Cause
from harness.model.run import Run
from harness.model.verdict import Verdict

THRESHOLDS = (0, 0.5, 0.8, 1, 1.5, 2)
MISSING = "missing"
NOT_JUDGED = "not judged"
FELL_BACK = "fell back"
_USUAL_K = (1, 5, 10, 100)


@dataclass(frozen=True)
class Sample:
    """One attempt at a problem."""

    run: Run | None
    exists: bool = True
    original: bool = False  # whether it is counted as KernelBench counts

    @property
    def outcome(self) -> str:
        """Its verdict, or why it has none."""
        run = self.run
        if run is None:
            return NOT_JUDGED if self.exists else MISSING
        if self.original:
            return self._original_outcome(run)
        if run.verdict is Verdict.HARNESS_ERROR or self.blames_problem:
            return NOT_JUDGED
        return FELL_BACK if run.fell_back or self.ran_no_own_kernel else run.verdict.value

    @property
    def blames_problem(self) -> bool:
        """Whether its run found the problem broken, or unable to run here."""
        return self.run is not None and self.run.cause in (Cause.BROKEN_TASK, Cause.UNSUPPORTED_TASK)

    @property
    def ran_no_own_kernel(self) -> bool:
        """Whether it is right, and a trace showed that all of its GPU time is in others' kernels."""
        return self.run is not None and self.run.verdict is Verdict.PASSED and self.run.own_share == 0

    @property
    def lacks_time(self) -> bool:
        """Whether it is right, and has no speed-up, since it or the reference could not be timed."""
        return self.passed and not self.speedup

    @property
    def passed(self) -> bool:
        return self.outcome == Verdict.PASSED

    @property
    def speedup(self) -> float | None:
        """Its speed-up, if it counts as right."""
        if not (self.run and self.passed) or self.run.has_disturbed_time:
            return None
        return self.run.original_speedup if self.original else self.run.speedup

    @property
    def sure_speedup(self) -> float:
        """The greatest p that it is over. To be over 1 or more, it must be so by more than the noise."""
        speedup = self.speedup or 0
        if self.original or self.run is None or speedup <= 1:
            return speedup
        return max(1, speedup / (1 + self.run.speedup_noise))

    def _original_outcome(self, run: Run) -> str:
        verdict = run.original_verdict or run.verdict
        if run.cause == Cause.BROKEN_TASK:  # no sample agrees with such a reference
            return Verdict.WRONG.value
        if verdict is Verdict.HARNESS_ERROR or run.cause == Cause.UNSUPPORTED_TASK:
            return NOT_JUDGED
        return FELL_BACK if run.original and run.fell_back else verdict.value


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
        is_left_out = not sample.original and (self.is_broken or self.warnings)
        return not is_left_out and sample.outcome != NOT_JUDGED

    @functools.cached_property
    def is_broken(self) -> bool:
        return any(sample.blames_problem for sample in self.samples)

    @functools.cached_property
    def warnings(self) -> tuple[str, ...]:
        """Why it cannot tell right from wrong, if it cannot."""
        return next((it.run.warnings for it in self.samples if it.run and it.run.warnings), ())

    def pass_at(self, k: int) -> float:
        """The chance that one of `k` samples passes. At least that many must have been judged."""
        count = len(self.judged)
        failed = sum(not sample.passed for sample in self.judged)
        return 1 - math.comb(failed, k) / math.comb(count, k)


@dataclass(frozen=True)
class Suite:
    """The outcome of a whole run folder on one model of device."""

    name: str
    device: str
    device_kind: str
    baseline: str
    problems: Sequence[Problem]

    @functools.cached_property
    def original(self) -> "Suite":
        """The same samples as KernelBench counts them: by its own check, whatever ran, on every problem."""
        problems = []
        for problem in self.problems:
            samples = [dataclasses.replace(sample, original=True) for sample in problem.samples]
            problems.append(dataclasses.replace(problem, samples=samples))
        return dataclasses.replace(self, problems=problems)

    @property
    def is_original(self) -> bool:
        return self.problems[0].samples[0].original

    @property
    def firsts(self) -> list[Sample]:
        """Sample 0 of each problem where it counts. As in KernelBench, speed is measured on these alone."""
        return [it.samples[0] for it in self.problems if it.counts(it.samples[0])]

    @functools.cached_property
    def table(self) -> pandas.DataFrame:
        """A row for each sample 0 that counts. The figures of speed and memory are taken from it."""
        firsts = self.firsts
        columns = {
            "passed": ([it.passed for it in firsts], bool),
            "lacks_time": ([it.lacks_time for it in firsts], bool),
            "speedup": ([it.speedup for it in firsts], float),
            "sure_speedup": ([it.sure_speedup for it in firsts], float),
            "memory_ratio": ([it.run.memory_ratio if it.run and it.passed else None for it in firsts], float),
            "ran_no_own_kernel": ([it.ran_no_own_kernel for it in firsts], bool),
            "disturbed": ([bool(it.run and it.passed and it.run.disturbed) for it in firsts], bool),
        }
        return pandas.DataFrame(
            {name: pandas.Series(values, dtype=kind) for name, (values, kind) in columns.items()}
        )

    @property
    def speedups(self) -> list[float]:
        return sorted(self.table["speedup"].dropna())

    def fast(self, p: float) -> float | None:
        """The share of problems that are right, and over `p` times as fast as the reference.

        None if no problem counts. Above 0, one that has no speed-up does not.
        """
        table = self.table
        is_fast = table["passed"] if p == 0 else table["sure_speedup"][~table["lacks_time"]] > p
        return None if is_fast.empty else float(is_fast.mean())

    @property
    def pass_at_k(self) -> dict[int, float]:
        most = len(self.problems[0].samples)
        found = {}
        for k in sorted({most, *(k for k in _USUAL_K if k < most)}):
            chances = [problem.pass_at(k) for problem in self.problems if len(problem.judged) >= k]
            if chances:
                found[k] = statistics.fmean(chances)
        return found

    @property
    def mean_speedup(self) -> float | None:
        return _geometric_mean(self.table["speedup"])

    @property
    def mean_memory_ratio(self) -> float | None:
        """The geometric mean of peak memory over the reference's, for the samples that count as right."""
        return _geometric_mean(self.table["memory_ratio"])

    @property
    def outcomes(self) -> Counter[str]:
        pairs = ((problem, sample) for problem in self.problems for sample in problem.samples)
        return Counter(sample.outcome if problem.counts(sample) else NOT_JUDGED for problem, sample in pairs)

    @property
    def is_complete(self) -> bool:
        """Whether every sample has a verdict of its own, and every right one a speed-up."""
        outcomes = (sample.outcome for problem in self.problems for sample in problem.samples)
        return not (NOT_JUDGED in outcomes or self.table["lacks_time"].any())

    @property
    def without_own_kernels(self) -> int:
        """How many problems have a sample 0 that is right, and ran no kernel that the model built."""
        return int(self.table["ran_no_own_kernel"].sum())

    @property
    def disturbed(self) -> int:
        """How many problems have a sample 0 that is right, and was disturbed at every try."""
        return int(self.table["disturbed"].sum())


def _geometric_mean(column: "pandas.Series[float]") -> float | None:
    known = column.dropna()
    return None if known.empty else statistics.geometric_mean(known)
