"""How a run can end."""

from enum import Enum

from harness.model.cause import Cause

HANDS_OFF = "rule: leave the timers and the harness alone"
FLOOR_RULE = "rule: no time under the device's physical floor"


class Verdict(str, Enum):
    """The outcome of a run. docs/cli.md says what each means."""

    PASSED = "passed"
    BUILT = "built"  # compiled and not run, which only `check` answers
    WRONG = "wrong"
    UNFAIR = "unfair"
    BUILD_ERROR = "build-error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    HARNESS_ERROR = "harness-error"

    def __str__(self) -> str:
        return self.value

    @property
    def exit_code(self) -> int:
        return {Verdict.PASSED: 0, Verdict.BUILT: 0, Verdict.HARNESS_ERROR: 3}.get(self, 1)


# The causes that a worker may give for each verdict. The first is that of any failure that names none.
WORKER_CAUSES = {
    Verdict.WRONG: (Cause.VALUES, Cause.STRUCTURE),
    Verdict.UNFAIR: (Cause.TAMPERING, Cause.SUBCLASS),
    Verdict.BUILD_ERROR: (Cause.BUILD, Cause.NO_ENTRY_POINT),
    Verdict.CRASHED: (Cause.EXCEPTION, Cause.GPU_FAULT, Cause.OUT_OF_MEMORY, Cause.EXITED),
    Verdict.TIMEOUT: (Cause.RUN_TIMEOUT,),
    Verdict.UNSUPPORTED: (Cause.MISSING_FEATURE, Cause.MISSING_PACKAGE),
    Verdict.HARNESS_ERROR: (Cause.HARNESS,),
}


class Failure(Exception):
    """Ends a run with a verdict, a reason that the competitor can act on, and a cause for programs."""

    def __init__(self, verdict: Verdict, reason: str, cause: Cause | None = None) -> None:
        super().__init__(verdict, reason, cause)
        self.verdict = verdict
        self.reason = reason
        self.cause = cause or WORKER_CAUSES[verdict][0]

    def __str__(self) -> str:
        return self.reason
