"""A line of `results/withdrawals.jsonl`: a version taken off the board, or put back."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.model.submission import VersionKey


@dataclass(frozen=True)
class Withdrawal:
    """Takes a version off the board, or with `withdrawn` false puts it back."""

    task: str
    author: str
    submission: str
    sha256: str
    withdrawn: bool
    at: str

    @property
    def version(self) -> VersionKey:
        return self.task, self.author, self.submission, self.sha256


def in_force(withdrawals: Iterable[Withdrawal]) -> frozenset[VersionKey]:
    """The versions that are withdrawn now. The line that was recorded last decides, whatever its time."""
    last = {withdrawal.version: withdrawal.withdrawn for withdrawal in withdrawals}
    return frozenset(version for version, withdrawn in last.items() if withdrawn)
