"""The one policy for trying again after something that is no fault of an entry's."""

import dataclasses

from harness.model.cause import Cause
from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.verdict import Verdict

# A lost judge, a `harness-error` and a disturbed time are tried this often, one try straight after another.
TRIES = 3
# A server then waits each of these times before it tries as often again. It also does at every start.
LATER_S = (20, 60, 300, 1800, 7200)


def misfortune(run: Run) -> str:
    """Why a run's outcome is the machine's or the task's doing. It is empty if it is the entry's own."""
    if run.verdict is Verdict.HARNESS_ERROR:
        return run.reason or "the harness failed"
    return run.disturbed if run.has_disturbed_time else ""


def may_pass_off(run: Run) -> bool:
    """Whether another try, made at once, could have better luck than this run."""
    return bool(misfortune(run)) and run.cause != Cause.BROKEN_TASK


def after_last_try(run: Run) -> Run:
    """The run as it is recorded. A time that stayed disturbed is no result, unless its board can mark it."""
    if not run.has_disturbed_time or kind_named(run.device_kind).ranks_disturbed_runs:
        return run
    return dataclasses.replace(
        run,
        score_us=None,
        benchmarks=(),
        speedup=None,
        original_speedup=None,
        reference_us=None,
        reference_times_us=(),
    )


def needs_another_run(run: Run) -> bool:
    """Whether a recorded run leaves its entry without a verdict that counts."""
    is_marked_instead = run.has_disturbed_time and kind_named(run.device_kind).ranks_disturbed_runs
    return bool(misfortune(run)) and not is_marked_instead
