"""As much of a run as ranking needs: one row of the index."""

import array
import math
from typing import NamedTuple

from harness.common import clock
from harness.model.cause import Cause
from harness.model.device_kind import kind_named
from harness.model.emulation import UNTIMED, VERSIONS
from harness.model.run import CHECK, Run
from harness.model.verdict import Verdict

# Among a summary's marks, beside the names of its emulations.
HOST_COUNTED = "host_counted"
JUDGE_CLOCK = "judge_clock"
WIDER_DTYPE = "wider_dtype"
WEAK_TASK = "weak_task"
# It was `wrong` for returning a wider float than expected.
TOO_WIDE = "too_wide"
# It was `unfair` only under --min-own-share.
FELL_BACK = "fell_back"
# It was `wrong` by a check that asked no exact answer; it passed only because the check asked one.
BY_OLD_CHECK = "by_old_check"
BY_EXACT_ANSWER = "by_exact_answer"


class Summary(NamedTuple):
    """The fields of a run that ranking needs. `offset` is where its record begins in `runs.jsonl`."""

    id: str
    offset: int
    task: str
    author: str
    submission: str
    device: str
    device_kind: str
    sha256: str
    submitted_us: int
    merged: int
    fingerprint: str | None  # None if the timing method, an emulation or its check has changed since
    work_fingerprint: str | None
    mode: str  # empty for a run with --seed or --shape; see also `mode_label`
    verdict: str
    emulation_allowed: int
    rankable: int
    faulty: int
    under_floor: int
    disturbed: int  # whether it passed, and was timed while the device was disturbed
    control_us: float | None  # None unless it can be compared with other runs'
    score_us: float
    sampling_error: float  # as a share of the score
    times_us: bytes  # doubles, one for each shape
    full_range: int | None
    marks: str  # with spaces between
    ran_at: str
    replaces_before: str
    libraries: str
    own_share: float | None

    @property
    def checked_only(self) -> bool:
        """Whether it was made to be ranked and passed, but on an emulation that is not timed."""
        in_earnest = self.mode == "leaderboard" and self.verdict == Verdict.PASSED
        return in_earnest and not self.rankable and any(name in self.marks for name in UNTIMED)

    @classmethod
    def of(cls, run: Run, offset: int = 0) -> "Summary":
        timed = run.benchmarks if run.score_us else ()
        has_current_timing = run.method == kind_named(run.device_kind).method
        has_current_emulation = run.emulation_versions.items() <= VERSIONS.items()
        has_current_check = run.check >= CHECK or not _needs_strong_check(run)
        is_current = has_current_timing and has_current_emulation and has_current_check
        times_us = array.array("d")
        half_widths = []
        marks = {*run.emulated}
        for benchmark in timed:
            times_us.append(benchmark.time_us)
            half_widths.append((benchmark.high_us - benchmark.low_us) / 2 / benchmark.time_us)
            if benchmark.host_counted:
                marks.add(HOST_COUNTED)
            if benchmark.clock == "judge":
                marks.add(JUDGE_CLOCK)
        if run.wider_dtype:
            marks.add(WIDER_DTYPE)
        if run.warnings:
            marks.add(WEAK_TASK)
        if run.cause == Cause.WIDER_DTYPE:
            marks.add(TOO_WIDE)
        if run.fell_back:
            marks.add(FELL_BACK)
        if run.verdict is Verdict.WRONG and not run.check:
            marks.add(BY_OLD_CHECK)
        if run.verdict is Verdict.PASSED and run.original_verdict is Verdict.WRONG:
            marks.add(BY_EXACT_ANSWER)
        comparable = timed and is_current and run.control_us and not run.disturbed
        # In the fields' order, and flags as ints: this runs for every record, and SQLite binds a bool slowly.
        return cls(
            run.id,
            offset,
            run.task,
            run.author,
            run.submission,
            run.device,
            run.device_kind,
            run.sha256,
            clock.to_us(clock.read(run.submitted_at)),
            int(run.merged),
            run.fingerprint if is_current else None,
            run.work_fingerprint,
            "" if run.replay or run.custom_shape else mode_label(run.mode, run.original),
            run.verdict.value,
            int(run.emulation_allowed),
            int(run.rankable),
            int(run.faulty),
            int(run.cause == Cause.UNDER_FLOOR),
            1 if run.disturbed and run.has_disturbed_time else 0,
            (min(run.control_us) or None) if comparable else None,
            run.score_us or 0.0,
            math.hypot(*half_widths) / (len(timed) or 1),
            times_us.tobytes(),
            None if run.full_range is None else int(run.full_range),
            " ".join(marks),
            run.ran_at,
            run.replaces_before,
            run.libraries,
            run.own_share,
        )


def mode_label(mode: str, original: bool) -> str:
    """A summary's `mode`. A run with --original answers another question than one without."""
    return f"{mode} original" if original else mode


def _needs_strong_check(run: Run) -> bool:
    """Whether a run is of a weak task, or of a KernelBench problem, whose one shape is its precision."""
    return bool(run.warnings) or any(outcome.shape.keys() == {"precision"} for outcome in run.shapes)
