"""Which of an entry's runs count on a board, and in what order its versions stand."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.rules import Rules
from harness.model.submission import VersionKey
from harness.model.task_version import TaskVersion
from harness.model.verdict import Verdict
from harness.store.summary import BY_EXACT_ANSWER, BY_OLD_CHECK, TOO_WIDE, WEAK_TASK, WIDER_DTYPE, Summary


class Exclusion(Enum):
    """Why a run does not count on its board."""

    FROZEN = auto()  # it counts, but not on a board that is frozen
    REPLACED = auto()
    STALE = auto()
    OWN_SHARE = auto()
    UNRANKED = auto()
    WEAK = auto()
    LATE = auto()
    WITHDRAWN = auto()
    BANNED = auto()
    CHECKED_ONLY = auto()
    DISTURBED = auto()


def is_current(run: Summary, task_version: TaskVersion) -> bool:
    """Whether a run's verdict still holds: its task and the method are as they were."""
    if run.fingerprint != task_version.fingerprints.get(run.device_kind, ""):
        return False
    floor_moved = run.under_floor and run.work_fingerprint not in (None, task_version.work_fingerprint)
    dtype_rule_changed = (TOO_WIDE if task_version.wider_dtype else WIDER_DTYPE) in run.marks
    return not (floor_moved or dtype_rule_changed)


def usual_range_us(usual_us: float | None, device_kind: str) -> tuple[float, float]:
    """The control times that count as usual. The tolerance is doubled, since there may be several cards."""
    if not usual_us:
        return 0.0, 0.0
    ratio = 1 + 2 * kind_named(device_kind).control_tolerance
    return usual_us / ratio, usual_us * ratio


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
        key = run.sha256, run.submitted_us
        if key not in places:
            places[key] = run.submitted_us if run.merged else max(run.submitted_us, latest + 1)
            latest = max(latest, places[key])
    return sorted(runs, key=lambda run: places[run.sha256, run.submitted_us])


@dataclass(frozen=True)
class Counting:
    """The rules as they apply to one board: all that decides whether a run counts there."""

    rules: Rules
    task_version: TaskVersion
    device_kind: str
    usual_control_us: float | None  # the median over the board's runs
    withdrawn: Collection[VersionKey]
    freeze: datetime | None = None  # set if the board is the frozen one
    ignores_deadline: bool = False
    task: str = ""
    with_late_period: bool = False  # whether that counts as on time

    def deadline_of(self, author: str) -> datetime | None:
        if self.ignores_deadline:
            return None
        last_time = self.rules.closing_of if self.with_late_period else self.rules.deadline_of
        return last_time(self.task, self.task_version.deadline, author)

    def deadline_us(self, author: str) -> float:
        """The latest time of submission that counts for an author."""
        deadline = self.deadline_of(author)
        return math.inf if deadline is None or self.rules.is_house(author) else clock.to_us(deadline)

    def is_late(self, author: str, submitted_at: str) -> bool:
        return clock.to_us(clock.read(submitted_at)) > self.deadline_us(author)

    def is_disturbed(self, run: Summary) -> bool:
        """Whether its device was shared, or its machine is slower or faster than the board's others."""
        low_us, high_us = self._usual_range_us
        return bool(run.disturbed or (run.control_us and not low_us <= run.control_us <= high_us))

    def is_withdrawn(self, run: Summary) -> bool:
        return (run.task, run.author, run.submission, run.sha256) in self.withdrawn

    def is_settled(self, run: Summary) -> bool:
        """Whether a run gave its version a verdict of its own, which still holds."""
        if run.verdict == Verdict.HARNESS_ERROR or not is_current(run, self.task_version):
            return False
        if self._lacks_own_share(run):
            return False
        return not ((run.disturbed or run.rankable) and self._lacks_true_time(run))

    def exclusions(self, runs: Sequence[Summary]) -> dict[str, Exclusion]:
        """Why each run that does not count does not, by its id. `runs` are one entry's, as recorded."""
        found = self._hidden_by_freeze(runs) if self.freeze else {}
        shown = [run for run in runs if run.id not in found]
        found |= dict.fromkeys(_replaced(shown), Exclusion.REPLACED)
        found |= dict.fromkeys(_with_other_libraries(shown), Exclusion.STALE)
        standing = [run for run in shown if run.id not in found]
        banned = self._banned(standing)
        deadline_us = self.deadline_us(runs[0].author) if runs else math.inf
        for run in standing:
            exclusion = self._exclusion(run, deadline_us, banned)
            if exclusion:
                found[run.id] = exclusion
        return found

    @cached_property
    def _usual_range_us(self) -> tuple[float, float]:
        return usual_range_us(self.usual_control_us, self.device_kind)

    def _lacks_own_share(self, run: Summary) -> bool:
        """Whether it passed before the task asked for as large a share of own kernels as it does now."""
        if not (self.rules.tasks and run.rankable):
            return False
        return (run.own_share or 0) < self.rules.least_share(self.task, run.author, self.device_kind)

    def _lacks_true_time(self, run: Summary) -> bool:
        return self.is_disturbed(run) and not kind_named(self.device_kind).ranks_disturbed_runs

    def _hidden_by_freeze(self, runs: Sequence[Summary]) -> dict[str, Exclusion]:
        """What was submitted after the freeze, and further runs since, which would show who leads."""
        assert self.freeze is not None
        freeze_us = clock.to_us(self.freeze)
        frozen_at = clock.from_us(freeze_us)
        hidden = {}
        judged = set()
        for run in runs:
            submission = run.sha256, run.submitted_us, run.replaces_before
            if run.submitted_us > freeze_us or (submission in judged and run.ran_at > frozen_at):
                hidden[run.id] = Exclusion.FROZEN
            elif self.is_settled(run):
                judged.add(submission)
        return hidden

    def _banned(self, runs: Sequence[Summary]) -> set[str]:
        """The hashes of an entry's versions that were found wrong or unfair."""
        firm: set[str] = set()
        unsure: set[str] = set()
        # An older check could blame an entry for the reference's inexactness.
        cleared = {run.sha256 for run in runs if BY_EXACT_ANSWER in run.marks}
        for run in runs:
            if run.sha256 in cleared and BY_OLD_CHECK in run.marks:
                continue
            if run.faulty and is_current(run, self.task_version):
                # An older record does not say what floor it broke, so a pass under today's lifts its ban.
                is_unsure = run.under_floor and run.work_fingerprint is None
                (unsure if is_unsure else firm).add(run.sha256)
            elif run.rankable and run.work_fingerprint == self.task_version.work_fingerprint:
                unsure.discard(run.sha256)
        return firm | unsure

    def _exclusion(self, run: Summary, deadline_us: float, banned: Collection[str]) -> Exclusion | None:
        if not is_current(run, self.task_version):
            return Exclusion.STALE
        lost_its_time = run.disturbed and run.mode == "leaderboard"
        if not (run.rankable or lost_its_time or run.checked_only):
            return Exclusion.UNRANKED
        if self._lacks_own_share(run):
            return Exclusion.OWN_SHARE
        if WEAK_TASK in run.marks:
            return Exclusion.WEAK
        if run.submitted_us > deadline_us:
            return Exclusion.LATE
        if self.withdrawn and self.is_withdrawn(run):
            return Exclusion.WITHDRAWN
        if run.sha256 in banned:
            return Exclusion.BANNED
        if not run.rankable:
            return Exclusion.DISTURBED if lost_its_time else Exclusion.CHECKED_ONLY
        return Exclusion.DISTURBED if self._lacks_true_time(run) else None


def _replaced(runs: Sequence[Summary]) -> list[str]:
    """The ids of the runs that an organiser has had made again. Only a ranked run replaces other modes'."""
    replacements = {(run.sha256, run.mode, run.replaces_before) for run in runs if run.replaces_before}
    return [
        run.id
        for sha256, mode, before in replacements
        for run in runs
        if run.sha256 == sha256 and mode in (run.mode, "leaderboard")
        if run.ran_at < before and run.replaces_before != before
    ]


def _with_other_libraries(runs: Sequence[Summary]) -> list[str]:
    """The ids of the runs whose version was since judged with other copies of the packages it imports."""
    if not any(run.libraries for run in runs):
        return []
    latest = {run.sha256: run.libraries for run in runs if run.rankable or run.faulty}
    return [run.id for run in runs if (run.rankable or run.faulty) and run.libraries != latest[run.sha256]]
