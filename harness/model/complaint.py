"""What a check of our own formats says of a result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from harness.model.cause import Cause

# The largest absolute and relative error.
Errors = tuple[float, ...]


@dataclass(frozen=True)
class Complaint:
    """What is wrong with a result, in words and for programs. It is false if nothing is."""

    text: str
    cause: Cause | None = None
    errors: Errors | None = None  # None if no values were compared
    # Gives the errors that stand for those of several outputs or calls.
    combine: Callable[[Iterable[Errors]], Errors] = max

    def __bool__(self) -> bool:
        return bool(self.text)

    def about(self, part: str) -> "Complaint":
        """The same complaint, with the part of the result that it concerns."""
        return replace(self, text=f"in {part}, {self.text}") if self else self
