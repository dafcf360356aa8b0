"""What is wrong with a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.checking.draws import Values
from harness.model.cause import Cause
from harness.model.error_map import ErrorMap
from harness.model.task import Shape
from harness.model.verdict import Failure, FailureDetails, Verdict


class CaseName(NamedTuple):
    """All that is needed to make a case again."""

    shape: Shape
    label: str
    full_range: bool = False
    own_seed: int | None = None  # one of the task's own, in place of a secret one
    values: Values = Values.OWN


@dataclass(frozen=True)
class Mismatch:
    """How a result differs from a right one."""

    text: str  # of the first output that is wrong
    maps: Sequence[ErrorMap] = ()  # one for each
    case: CaseName | None = None
    cause: Cause = Cause.VALUES
    wrong_share: float = 1.0  # of that output's elements
    check_cause: Cause | None = None  # see FailureDetails

    def failure(self, context: str = "") -> "WrongValues":
        """Make the `wrong` verdict for this mismatch. `context` goes before its text."""
        return WrongValues(context + self.text, self)


class WrongValues(Failure):
    """A `wrong` verdict that comes with the mismatch behind it."""

    def __init__(self, reason: str, mismatch: Mismatch) -> None:
        details = FailureDetails(check_cause=mismatch.check_cause)
        super().__init__(Verdict.WRONG, reason, mismatch.cause, details)
        self.mismatch = mismatch
