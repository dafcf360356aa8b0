"""A line of `results/withdrawals.jsonl`: a version taken off the board, or put back."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.model.run import VersionKey


@dataclass(frozen=True)
class Withdrawal:
    task: str
    author: str
    submission: str
    sha256: str
    withdrawn: bool
    at: str


def in_force(withdrawals: Iterable[Withdrawal]) -> frozenset[VersionKey]:
    """The latest word on each version stands."""
    latest = {
        (w.task, w.author, w.submission, w.sha256): w.withdrawn
        for w in sorted(withdrawals, key=lambda w: w.at)
    }
    return frozenset(version for version, withdrawn in latest.items() if withdrawn)
