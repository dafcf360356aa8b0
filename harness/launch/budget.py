"""The time limits on a worker's steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.common.phases import phase
from harness.model.cause import Cause
from harness.model.job import Options
from harness.model.task import Task
from harness.model.verdict import Verdict

# The fork server may still be importing torch, from a slow disk.
_SETUP_LIMIT_S = 180
# A first call also loads libraries and kernels, so it gets this long whatever `--timeout` says.
_FIRST_CALL_S = 2
_AFTER_WRONG_S = 10


@dataclass
class Budget:
    """A time limit that several of a worker's steps share."""

    limit_s: float
    verdict: Verdict
    exhausted: str  # the reason to give
    may_compile: bool = False
    compiling: "Budget | None" = None  # what a compiler's time comes out of, if not this
    spent_s: float = 0.0
    set_by: str = "--timeout"  # for the reason that a first call gives
    cause: Cause | None = None  # if not the verdict's usual one


def setup_budget() -> Budget:
    """The limit for steps in which no entry runs."""
    return Budget(_SETUP_LIMIT_S, Verdict.HARNESS_ERROR, "the worker did not get ready in time")


def budgets(task: Task, options: Options) -> tuple[Budget, Budget]:
    """The limits for building, and for calls."""
    build_s, run_s = options.limits_s(task)
    build = f"it took longer than {build_s:g} s to import and compile (--build-timeout)"
    calls = f"its calls took longer than {run_s:g} s in all (--timeout)"
    for_building = Budget(build_s, Verdict.TIMEOUT, build, may_compile=True, cause=Cause.BUILD_TIMEOUT)
    return for_building, Budget(run_s, Verdict.TIMEOUT, calls)


@contextmanager
def after_wrong_budget(calls: Budget) -> Iterator[Budget]:
    """The limit for one shape after a wrong one. The verdict is known, so a hang is not waited for."""
    if calls.limit_s - calls.spent_s < _AFTER_WRONG_S:
        yield calls
        return
    set_by = "the limit after a wrong shape"
    reason = f"its calls took longer than {_AFTER_WRONG_S:g} s ({set_by})"
    budget = Budget(_AFTER_WRONG_S, Verdict.TIMEOUT, reason, set_by=set_by)
    try:
        yield budget
    finally:
        calls.spent_s += budget.spent_s


@contextmanager
def first_call_budget(build: Budget, calls: Budget) -> Iterator[Budget]:
    """The limit for a first call at a shape. All of it counts as building, but it may not just run on."""
    limit_s = max(calls.limit_s, _FIRST_CALL_S)
    reason = f"its first call ran for longer than {limit_s:g} s, not counting compiling ({calls.set_by})"
    with phase("first_calls"):
        if build.limit_s - build.spent_s < limit_s:
            yield build
            return
        budget = Budget(limit_s, Verdict.TIMEOUT, reason, may_compile=True, compiling=build)
        yield budget
        build.spent_s += budget.spent_s
