"""A run's record. docs/records.md describes each field."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.model.cause import Cause
from harness.model.device_kind import kind_named
from harness.model.emulation import UNTIMED
from harness.model.error_map import ErrorMap
from harness.model.feedback import feedback
from harness.model.submission import EntryKey, VersionKey
from harness.model.task import Shape, shape_label
from harness.model.verdict import Verdict

# The version of the record's layout. A new field with a default needs no new version.
FORMAT = 1
# The version of the check. Raise it when earlier verdicts stop holding, and say which in store/summary.py.
CHECK = 1
_REWARD_FOR_RIGHT = 0.1
NARROW_TEXT = (
    "it is wrong on the task's full range of values, so it ranks below every entry that is right there"
)


@dataclass(frozen=True)
class Benchmark:
    """The timing of one shape."""

    shape: Shape
    time_us: float
    low_us: float
    high_us: float
    samples: int
    host_us: float
    host_counted: bool
    clock: str
    worker_us: float
    judge_us: float
    pace: str
    operations: float = 0.0
    read_bytes: float = 0.0
    floor_us: float = 0.0
    limit: str = ""


@dataclass(frozen=True)
class ShapeOutcome:
    """How an entry did at one shape."""

    stage: str  # "test" or "benchmark"
    shape: Shape
    verdict: Verdict | None  # None if it was not reached
    reason: str = ""  # in one line
    errors: tuple[float, ...] | None = None  # the largest absolute and relative one, if they were measured
    cause: str = ""  # the value of a `Cause`, if it failed


@dataclass(frozen=True)
class Run:
    """The record of one judging of one submission."""

    id: str
    submission: str
    author: str
    task: str
    device: str
    verdict: Verdict
    reason: str
    score_us: float | None
    full_range: bool | None
    full_range_reason: str
    emulated: tuple[str, ...]
    benchmarks: tuple[Benchmark, ...]
    mode: str
    seed: int
    replay: bool
    path: str
    sha256: str
    task_from: str
    submitted_at: str
    ran_at: str
    duration_s: float
    device_kind: str
    fingerprint: str
    method: int
    emulation_versions: dict[str, int]
    event_pair_us: float
    control_us: tuple[float, ...]
    conditions: tuple[dict[str, Any], ...]
    disturbed: str
    sandbox: tuple[str, ...] | None
    versions: dict[str, str]
    rewrites: tuple[str, ...] = ()
    emulation_allowed: bool = True
    custom_shape: Shape | None = None
    ranking_by: str = "geom"
    late: bool = False
    work_fingerprint: str | None = None
    wider_dtype: bool = False
    warnings: tuple[str, ...] = ()
    diagnoses: tuple[str, ...] = ()
    shapes: tuple[ShapeOutcome, ...] = ()
    phases_s: dict[str, float] = field(default_factory=dict)
    baseline: str = ""
    reference_us: float | None = None
    reference_times_us: tuple[float, ...] = ()  # at each benchmark
    speedup: float | None = None
    own_share: float | None = None  # of its GPU time, in kernels that it built
    min_own_share: float | None = None  # that this run required
    merged: bool = field(default=False, compare=False)
    cause: str = ""  # the value of a `Cause`, if it failed
    check: int = 0
    timed_values: str = "own"  # or the other kind, where a lazy entry would pass on the task's own
    original: bool = False  # whether it was judged by the task's own values and tolerance alone
    original_verdict: Verdict | None = None  # what that would give; None if the run did not show it
    original_speedup: float | None = None
    speedup_noise: float = 0.0  # the share by which a speed-up may be too high by chance
    peak_memory_bytes: int | None = None
    reference_peak_memory_bytes: int | None = None
    # Set if an organiser had it judged again: its version's runs from before that time no longer count.
    replaces_before: str = ""
    libraries: str = ""  # a hash of the installed packages that it imports, if it imports any of note
    hints: tuple[str, ...] = ()  # the last lines of `reason`, which are for someone at a terminal
    cast_inputs: bool = False  # whether it was given floats for the task's integers and booleans
    limits_s: tuple[float, ...] = ()  # the time limits for building, and for calls
    tuned: tuple[str, ...] = ()  # what Triton's autotuners chose at each benchmark
    launch_us: float = 0.0  # the part of `event_pair_us` that is a launch's fixed cost

    @property
    def scored(self) -> bool:
        return bool(self.score_us)

    @property
    def reason_without_hints(self) -> str:
        return self.reason.removesuffix("".join(f"\n{hint}" for hint in self.hints))

    @property
    def rankable(self) -> bool:
        """Whether it passed, and was made to be ranked."""
        in_earnest = self.mode == "leaderboard" and not (self.replay or self.custom_shape or self.original)
        return in_earnest and self.verdict is Verdict.PASSED and self.scored

    @property
    def untimed_on(self) -> str:
        """The emulation on which it could only be checked, in words. Empty if there was none."""
        return next((words for name, words in UNTIMED.items() if name in self.emulated), "")

    @property
    def has_disturbed_time(self) -> bool:
        """Whether it passed and was timed while the device was disturbed. Its record may omit that time."""
        was_timed = self.verdict is Verdict.PASSED and self.mode != "test" and not self.untimed_on
        return bool(self.disturbed) and was_timed

    @property
    def faulty(self) -> bool:
        """Whether it takes its version off the board. What a flag asks holds for one run alone."""
        by_a_flag = self.custom_shape or self.fell_back or self.original
        return self.verdict in (Verdict.WRONG, Verdict.UNFAIR) and not by_a_flag

    @property
    def memory_ratio(self) -> float | None:
        """The run's peak memory divided by the reference's, if both were measured."""
        if not (self.peak_memory_bytes and self.reference_peak_memory_bytes):
            return None
        return self.peak_memory_bytes / self.reference_peak_memory_bytes

    @property
    def is_within_noise(self) -> bool:
        """Whether its speed cannot be told from the reference's."""
        if not self.speedup:
            return False
        return max(self.speedup, 1 / self.speedup) <= 1 + self.speedup_noise

    @property
    def fell_back(self) -> bool:
        """Whether it was right, and left more of its work to others' kernels than this run allowed."""
        return self.own_share is not None and self.own_share < (self.min_own_share or 0)

    @property
    def row(self) -> EntryKey:
        return self.task, self.author, self.submission

    @property
    def version(self) -> VersionKey:
        return *self.row, self.sha256

    def feedback(self) -> str:
        """The verdict and what to mend, in at most 2,000 characters."""
        if self.verdict is not Verdict.PASSED:
            return feedback(self.verdict, self.reason_without_hints)
        lines = list(self._timing_lines())
        if self.own_share is not None:
            lines.append(own_share_text(self.own_share))
        lines.extend(self._doubts())
        lines.extend(self.diagnoses)
        return feedback(self.verdict, "\n".join(lines))

    def reward(self) -> float | None:
        """A number from 0 to 1 to train on, or None if the run says nothing of the entry."""
        if self.verdict is Verdict.HARNESS_ERROR or self.cause == Cause.UNSUPPORTED_TASK:
            return None
        # `unsupported` too: an entry can bring that about at will, so it must be no way out of a zero.
        if self.verdict is not Verdict.PASSED or self.full_range is False:
            return 0.0
        share = self.own_share if kind_named(self.device_kind).is_gpu else 1.0
        shows_little = bool(self.warnings) or self.original
        lacks_comparison = bool(self.baseline and self.score_us) and not self.speedup
        if share is None or shows_little or lacks_comparison or self.has_disturbed_time:
            return None
        speed = self.speedup or self._share_of_limit()
        return share * (_REWARD_FOR_RIGHT + (1 - _REWARD_FOR_RIGHT) * speed / (1 + speed))

    def _share_of_limit(self) -> float:
        """Its speed as a share of the hardware's limit, or 0 if it was not timed."""
        shares = [it.floor_us / it.time_us for it in self.benchmarks if it.floor_us]
        return statistics.geometric_mean(shares) if shares else 0.0

    def _doubts(self) -> Iterator[str]:
        if self.warnings:
            yield f"This shows little, since the task cannot tell right from wrong ({self.warnings[0]})."
        if self.full_range is False:
            yield f"{NARROW_TEXT.capitalize()}: {self.full_range_reason}"

    def _timing_lines(self) -> Iterator[str]:
        if self.has_disturbed_time and not self.score_us:
            yield f"right, but it has no time, since the device was disturbed: {self.disturbed}"
            return
        if not self.score_us:
            yield "right at every shape, and not timed"
            return
        speedup = f", which is {self.speedup:.2f} times the speed of the reference" if self.speedup else ""
        if self.is_within_noise:
            speedup += ", and within the noise of it"
        yield f"right, in {self.score_us:,.1f} µs{speedup}"
        if self.reference_peak_memory_bytes is not None:
            yield memory_text(self)
        if self.disturbed:
            yield f"Do not trust this time: {self.disturbed}"
        if any(benchmark.host_counted for benchmark in self.benchmarks):
            yield "The call kept the GPU waiting, and that time counts. Avoid synchronising in it."
        if len(self.benchmarks) > 1:
            for benchmark in self.benchmarks:
                floor = f"; the hardware's limit is {benchmark.floor_us:,.1f}" if benchmark.floor_us else ""
                yield f"at {shape_label(benchmark.shape)}: {benchmark.time_us:,.1f} µs{floor}"

    def to_json(self) -> dict[str, Any]:
        original_verdict = self.original_verdict and self.original_verdict.value
        verdicts = {"verdict": self.verdict.value, "original_verdict": original_verdict}
        return {"format": FORMAT} | dataclasses.asdict(self) | verdicts


def memory_text(run: Run) -> str:
    text = f"peak memory {(run.peak_memory_bytes or 0) / 1e6:,.1f} MB besides its inputs"
    if run.reference_peak_memory_bytes is None:
        return text
    return f"{text}, against the reference's {run.reference_peak_memory_bytes / 1e6:,.1f} MB"


def own_share_text(share: float) -> str:
    return f"{share:.1%} of its GPU time is in kernels that it built"


@dataclass(frozen=True)
class Attachments:
    """The source, log, samples and error maps that are kept beside a run's record."""

    source: str
    log: str
    samples: list[dict[str, Any]]
    error_maps: Sequence[ErrorMap] = ()
