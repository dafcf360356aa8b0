"""The ways of deciding whether a result is right."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from harness.checking.compare import Mismatch, mismatch_of
from harness.model.task import Tolerance
from harness.model.verdict import Failure, Verdict
from harness.text import shorten

_LONGEST_TEXT = 4000


class Checker(Protocol):
    """Says whether a result is right."""

    def mismatch(self, data: Any, expected: Any, result: Any) -> Mismatch | None:
        """What is wrong with `result`, or None."""


@dataclass(frozen=True)
class ToleranceChecker:
    """Compares a result with the reference's answer."""

    tolerance: Tolerance

    def mismatch(self, data: Any, expected: Any, result: Any) -> Mismatch | None:
        return mismatch_of(result, expected, self.tolerance)


@dataclass(frozen=True)
class FunctionChecker:
    """Asks a function of the task's own, which answers `(ok, message)`, or with its complaints if any."""

    check: Callable[[Any, Any], Any]

    def mismatch(self, data: Any, expected: Any, result: Any) -> Mismatch | None:
        said = self.check(data, result)
        if isinstance(said, tuple | list) and len(said) == 2 and not isinstance(said[0], str):
            right, message = bool(said[0]), str(said[1] or "")
        elif isinstance(said, str | list):
            right, message = not said, said if isinstance(said, str) else "; ".join(map(str, said))
        elif isinstance(said, bool):
            right, message = said, ""
        else:
            problem = f"answered with a {type(said).__name__}; it must give (ok, message) or a string"
            raise Failure(Verdict.HARNESS_ERROR, f"the task's check {problem}")
        text = f"the task's check says: {shorten(message, _LONGEST_TEXT) or 'no'}"
        return None if right else Mismatch(text, [])
