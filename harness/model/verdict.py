"""How a run can end."""

from enum import Enum

HANDS_OFF = "rule: leave the timers and the harness alone"
GPU_FAULT = "a kernel faulted on the GPU"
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


class Failure(Exception):
    """Ends a run with a verdict, and a reason that the competitor can act on."""

    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(verdict, reason)
        self.verdict = verdict
        self.reason = reason

    def __str__(self) -> str:
        return self.reason
