"""Which of an entry's runs count on a board, and in what order its versions stand."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.submission import VersionKey
from harness.model.task_version import TaskVersion
from harness.store.summary import BY_EXACT_ANSWER, BY_OLD_CHECK, TOO_WIDE, WEAK_TASK, WIDER_DTYPE, Summary

STALE, UNRANKED, LATE, WITHDRAWN, BANNED, DISTURBED = (
    "stale",
    "unranked",
    "late",
    "withdrawn",
    "banned",
    "disturbed",
)
CHECKED_ONLY = "checked only"
WEAK = "weak"


def is_current(run: Summary, terms: TaskVersion) -> bool:
    """Whether a run's verdict still holds: its task and the method are as they were."""
    floor_moved = run.under_floor and run.work_fingerprint not in (None, terms.work_fingerprint)
    dtype_rule_changed = (TOO_WIDE if terms.wider_dtype else WIDER_DTYPE) in run.marks
    return run.fingerprint == terms.fingerprints.get(run.device_kind, "") and not (
        floor_moved or dtype_rule_changed
    )


def usual_range_us(usual_us: float | None, device_kind: str) -> tuple[float, float]:
    """The control times that count as usual. The tolerance is doubled, since there may be several cards."""
    ratio = 1 + 2 * kind_named(device_kind).control_tolerance
    return (usual_us / ratio, usual_us * ratio) if usual_us else (0.0, 0.0)


def by_submission(runs: Sequence[Summary]) -> list[Summary]:
    """Sort an entry's runs by when their sources were submitted, given them in the order of recording.

    That order decides, since a clock can be set back. A run of a stored version has the time of its first
    submission, and so stays beside it. A record that `merge` has marked takes its place by its time.
    """
    if all(run.submitted_us < later.submitted_us for run, later in itertools.pairwise(runs)):
        return [*runs]
    places: dict[tuple[str, int], int] = {}
    latest = 0
    for run in runs:
        if (key := (run.sha256, run.submitted_us)) not in places:
            places[key] = run.submitted_us if run.merged else max(run.submitted_us, latest + 1)
            latest = max(latest, places[key])
    return sorted(runs, key=lambda run: places[run.sha256, run.submitted_us])


@dataclass(frozen=True)
class Rules:
    """All that decides whether a run counts on one board."""

    task_version: TaskVersion
    device_kind: str
    usual_control_us: float | None  # the median over the board's runs
    withdrawn: Collection[VersionKey]

    @cached_property
    def deadline_us(self) -> float:
        return clock.to_us(self.task_version.deadline) if self.task_version.deadline else float("inf")

    @cached_property
    def _usual_range_us(self) -> tuple[float, float]:
        return usual_range_us(self.usual_control_us, self.device_kind)

    def is_disturbed(self, run: Summary) -> bool:
        """Whether its device was shared, or its machine is slower or faster than the board's others."""
        low_us, high_us = self._usual_range_us
        return bool(run.disturbed or (run.control_us and not low_us <= run.control_us <= high_us))

    def is_withdrawn(self, run: Summary) -> bool:
        return (run.task, run.author, run.submission, run.sha256) in self.withdrawn

    def banned(self, runs: Sequence[Summary]) -> set[str]:
        """The hashes of an entry's versions that were found wrong or unfair."""
        firm, unsure = set[str](), set[str]()
        # An older check could blame an entry for the reference's inexactness.
        cleared = {run.sha256 for run in runs if BY_EXACT_ANSWER in run.marks}
        for run in runs:
            if BY_OLD_CHECK in run.marks and run.sha256 in cleared:
                continue
            if run.faulty and is_current(run, self.task_version):
                # An older record does not say what floor it broke, so a pass under today's lifts its ban.
                (unsure if run.under_floor and run.work_fingerprint is None else firm).add(run.sha256)
            elif run.rankable and run.work_fingerprint == self.task_version.work_fingerprint:
                unsure.discard(run.sha256)
        return firm | unsure

    def exclusion(self, run: Summary, banned: Collection[str]) -> str:
        """Why a run does not count; empty if it does."""
        if not is_current(run, self.task_version):
            return STALE
        if not (run.rankable or run.checked_only):
            return UNRANKED
        if WEAK_TASK in run.marks:
            return WEAK
        if run.submitted_us > self.deadline_us:
            return LATE
        if self.withdrawn and self.is_withdrawn(run):
            return WITHDRAWN
        if run.sha256 in banned:
            return BANNED
        return CHECKED_ONLY if not run.rankable else DISTURBED if self.is_disturbed(run) else ""
