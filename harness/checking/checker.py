"""The ways of deciding whether a result is right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from harness.checking.compare import compare, is_whole
from harness.checking.mismatch import Mismatch
from harness.checking.structure import Differs, Pair, pairs
from harness.checking.task_functions import Outcome
from harness.model.cause import Cause
from harness.model.task import Task, Tolerance
from harness.model.verdict import Failure, Verdict
from harness.text import shorten
from harness.transport.paths import matches

_LONGEST_TEXT = 4000
_MOST_MAPS = 8


class Checker(Protocol):
    """Says whether a result is right."""

    def mismatch(self, data: Any, expected: Outcome | None, outcome: Outcome) -> Mismatch | None:
        """What is wrong with `outcome`, or None."""


@dataclass
class ToleranceChecker:
    """Compares a result, and the inputs that are part of it, with the reference's."""

    task: Task
    tolerance: Tolerance  # for the outputs that have none of their own
    brief: bool = False  # whether a mismatch need not say how it is wrong
    saw_wider_dtype: bool = False

    def form_mismatch(self, expected: Outcome, outcome: Outcome) -> Mismatch | None:
        try:
            found = self._pairs(expected, outcome)
        except Differs as difference:
            return Mismatch(str(difference), cause=difference.cause)
        self.saw_wider_dtype = any(isinstance(it, Tensor) and got.dtype != it.dtype for _, got, it in found)
        return None

    def mismatch(self, data: Any, expected: Outcome | None, outcome: Outcome) -> Mismatch | None:
        assert expected is not None
        try:
            found = self._pairs(expected, outcome)
        except Differs as difference:
            return Mismatch(str(difference), cause=difference.cause)
        compared = (compare(*pair, self._tolerance_of(pair, found), self.brief) for pair in found)
        problems = [*filter(None, compared)]
        maps = [error_map for problem in problems for error_map in problem.maps]
        return Mismatch(problems[0].text, maps[:_MOST_MAPS]) if problems else None

    def _pairs(self, expected: Outcome, outcome: Outcome) -> list[Pair]:
        found: list[Pair] = []
        # A reference that only updates its inputs returns nothing, and an entry may then return anything.
        if not self.task.check and not (expected.result is None and self.task.updates):
            found += pairs(outcome.result, expected.result, "the result", self.task.accepts_wider_dtype)
        for path in outcome.updates:  # an entry may add attributes of its own, but no items
            if path not in expected.updates and str(path).endswith("]"):
                raise Differs(f"{path!s:.200} is there after the call, and not after the reference's")
        for path, wanted in expected.updates.items():
            found += pairs(outcome.updates.get(path), wanted, path, False)
        return found

    def _tolerance_of(self, pair: Pair, every: Sequence[Pair]) -> Tolerance:
        for pattern in sorted(self.task.tolerance_for, key=len, reverse=True):
            if matches(pair.path.removeprefix("the "), [pattern]):
                return self.task.tolerance_for[pattern]
        if not is_whole(pair.wanted):
            return self.tolerance
        # With nothing but integers to compare, an `atol` of 1 or more can only be meant for them.
        is_theirs = self.tolerance.atol >= 1 and all(is_whole(other.wanted) for other in every)
        return Tolerance(atol=self.tolerance.atol if is_theirs else 0)


@dataclass(frozen=True)
class FunctionChecker:
    """Asks a function of the task's own, which answers `(ok, message)`, or with its complaints if any."""

    check: Callable[[Any, Any], Any]
    task: Task

    def mismatch(self, data: Any, expected: Outcome | None, outcome: Outcome) -> Mismatch | None:
        said = self.check(data, outcome.result)
        if getattr(said, "shape", None) == ():  # a boolean of torch or NumPy
            said = said.item()
        if isinstance(said, tuple | list) and len(said) == 2 and not isinstance(said[0], str):
            right, message = bool(said[0]), str(said[1] or "")
        elif isinstance(said, str | list):
            right, message = not said, said if isinstance(said, str) else "; ".join(map(str, said))
        elif isinstance(said, bool):
            right, message = said, ""
        else:
            problem = f"answered with a {type(said).__name__}; it must give (ok, message) or a string"
            where = f"the task {self.task.name}: `{self.task.check}` in reference.py"
            raise Failure(Verdict.HARNESS_ERROR, f"{where} {problem}", Cause.BROKEN_TASK)
        if right:
            return None
        return Mismatch(
            f"the task's check says: {shorten(message, _LONGEST_TEXT) or 'no'}", cause=Cause.TASK_CHECK
        )
