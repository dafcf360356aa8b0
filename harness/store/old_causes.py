"""The cause of a failed run that release 0.1 recorded, before records had one.

This is the only place that reads a reason's words. They are that release's, and can no longer change.
"""

import re

from harness.model.cause import Cause
from harness.model.run import Run
from harness.model.verdict import Verdict

_WIDER = r"the result\S* has dtype (float32; expected b?float16|float64; expected b?float(16|32))\b"
# For each verdict, the first pattern that is in the reason decides. The last one fits any.
_PATTERNS = {
    Verdict.WRONG: (
        ("task's hidden shapes", Cause.HIDDEN_TEST),
        ("check says", Cause.TASK_CHECK),
        (_WIDER, Cause.WIDER_DTYPE),
        (" has dtype ", Cause.DTYPE),
        (" has shape |larger at every call", Cause.SHAPE),
        (" is on device ", Cause.DEVICE),
        ("; expected |in the result, ", Cause.STRUCTURE),
        ("", Cause.VALUES),
    ),
    Verdict.UNFAIR: (
        ("rule: no time under the device's physical floor", Cause.UNDER_FLOOR),
        ("rule: inputs stay unchanged", Cause.CHANGED_INPUT),
        ("is in kernels that it built", Cause.FELL_BACK),
        ("the result has ", Cause.SUBCLASS),
        ("", Cause.TAMPERING),
    ),
    Verdict.BUILD_ERROR: (("does not define ", Cause.NO_ENTRY_POINT), ("", Cause.BUILD)),
    Verdict.CRASHED: (
        ("a kernel faulted on the GPU", Cause.GPU_FAULT),
        ("more than the limit of ", Cause.LIMIT),
        ("out of memory", Cause.OUT_OF_MEMORY),
        ("it was killed by |it exited with |it called sys.exit", Cause.EXITED),
        ("", Cause.EXCEPTION),
    ),
    Verdict.TIMEOUT: (("to import and compile", Cause.BUILD_TIMEOUT), ("", Cause.RUN_TIMEOUT)),
    Verdict.UNSUPPORTED: (
        ("cannot be judged: ", Cause.UNSUPPORTED_TASK),
        ("which is not installed here", Cause.MISSING_PACKAGE),
        ("", Cause.MISSING_FEATURE),
    ),
    Verdict.HARNESS_ERROR: (
        ("^the task ", Cause.BROKEN_TASK),
        ("which may explain this", Cause.MACHINE),
        ("", Cause.HARNESS),
    ),
}
_COMPILED = {
    verdict: [(re.compile(pattern), cause) for pattern, cause in patterns]
    for verdict, patterns in _PATTERNS.items()
}


def old_cause(run: Run) -> str:
    """The value of the `Cause` that a run would have been given. It is empty for one that passed."""
    for pattern, cause in _COMPILED.get(run.verdict, ()):
        if pattern.search(run.reason):
            return cause.value
    return ""
