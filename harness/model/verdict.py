"""How a run can end."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from harness.model.cause import Cause
from harness.model.obstacle import Obstacle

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
    Verdict.CRASHED: (
        Cause.EXCEPTION,
        Cause.GPU_FAULT,
        Cause.TENSOR_CORES,
        Cause.OUT_OF_MEMORY,
        Cause.EXITED,
    ),
    Verdict.TIMEOUT: (Cause.RUN_TIMEOUT,),
    Verdict.UNSUPPORTED: (Cause.MISSING_FEATURE, Cause.MISSING_PACKAGE),
    Verdict.HARNESS_ERROR: (Cause.HARNESS,),
}


@dataclass(frozen=True)
class FailureDetails:
    """What programs need to know of a failure besides its cause, so that none has to read its reason."""

    # The failure in one line, without the shape at which it came. None means the reason's first line.
    summary: str | None = None
    # Whether the reason starts with a Python traceback.
    is_traceback: bool = False
    # The last line that names a Python exception, such as "ValueError: too many values to unpack".
    error_line: str = ""
    # The end of the worker's log, as it stands at the end of the reason.
    log_tail: str = ""
    # Whether an allocation failed, and whether it was larger than the whole card.
    lacked_memory: bool = False
    exceeds_card: bool = False
    # Whether a process got SIGKILL, which is how Linux ends one when the host runs out of memory.
    was_killed: bool = False
    # The number of values that the code expected, if it failed to unpack a tuple.
    unpacked_count: int | None = None
    # What the entry needs and this machine lacks, and the failure that came of going on without it.
    obstacle: Obstacle | None = None
    consequence: str = ""
    # What went wrong in the task's own code, without the names of the task and the shape.
    task_error: str = ""
    # What the task's own check found wrong, if it says. The failure's cause is `task-check` all the same.
    check_cause: Cause | None = None


class Failure(Exception):
    """Ends a run with a verdict, a reason that the competitor can act on, and a cause for programs."""

    def __init__(
        self, verdict: Verdict, reason: str, cause: Cause | None = None, details: FailureDetails | None = None
    ) -> None:
        super().__init__(verdict, reason, cause)
        self.verdict = verdict
        self.reason = reason
        self.cause = cause or WORKER_CAUSES[verdict][0]
        self.details = details or FailureDetails()

    @staticmethod
    def unsupported(obstacle: Obstacle) -> "Failure":
        return Failure(Verdict.UNSUPPORTED, obstacle.text, details=FailureDetails(obstacle=obstacle))

    def __str__(self) -> str:
        return self.reason

    @property
    def summary(self) -> str:
        """The failure in one line, without the shape at which it came."""
        if self.details.summary is not None:
            return self.details.summary
        return self.reason.splitlines()[0] if self.reason else ""

    def to_json(self) -> dict[str, Any]:
        """The failure as a worker reports it."""
        obstacle = self.details.obstacle
        return {
            "verdict": self.verdict.value,
            "reason": self.reason,
            "cause": self.cause.value,
            "stopped_by": obstacle and obstacle.to_json(),
        }

    def with_reason(self, reason: str) -> "Failure":
        """The same failure in other words."""
        return Failure(self.verdict, reason, self.cause, self.details)
