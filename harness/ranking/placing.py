"""Where one run stands on its board, or why it does not."""

from dataclasses import dataclass

from harness.common import clock
from harness.model.run import Run
from harness.ranking.board import Row
from harness.ranking.counting import Counting, Exclusion
from harness.store.summary import Summary

WHY_NOT = {
    Exclusion.FROZEN: "the board is frozen; it counts, and is shown when the freeze is lifted",
    Exclusion.REPLACED: "it was judged again, and the later run counts",
    Exclusion.STALE: "the task or the method has changed since",
    Exclusion.OWN_SHARE: "the task now requires kernels of its own, so it is to be judged again",
    Exclusion.UNRANKED: "it did not pass, or was not made to be ranked",
    Exclusion.WEAK: "the task cannot tell right from wrong, so it ranks nobody",
    Exclusion.LATE: "it is late; the deadline was {deadline}",
    Exclusion.WITHDRAWN: "this version is withdrawn",
    Exclusion.BANNED: "another run of this version was wrong or unfair",
    Exclusion.CHECKED_ONLY: "it ran on emulated tensor cores, which are not timed",
    Exclusion.DISTURBED: "the run was disturbed: {disturbed}",
}
# What someone at a terminal can do about it. On a served competition, that is up to an organiser.
_REMEDIES = {
    Exclusion.LATE: ". To practise, add --ignore-deadline, or IGNORE_DEADLINE=1 with make",
    Exclusion.WITHDRAWN: ", until `withdraw --undo`",
}


@dataclass(frozen=True)
class Placing:
    """Where one run stands on its board."""

    row: Row | None  # its entry's or its author's, whichever version that shows
    row_count: int
    why_not: str  # what keeps the run from counting in that row; empty if it counts
    disturbed: str
    late: bool
    is_outdone: bool = False  # it counts, but the row shows a better version of its author's
    exclusion: Exclusion | None = None


def place(
    run: Run, exclusion: Exclusion | None, row: Row | None, row_count: int, counting: Counting
) -> Placing:
    """A run's placing, given why it does not count, and the row that it would count in."""
    disturbed = _disturbance(run, counting)
    why_not = why_author_is_not_ranked(run.author, counting)
    is_shown = row is not None and (row.submission, row.sha256) == (run.submission, run.sha256)
    if not (exclusion or row):
        exclusion = Exclusion.BANNED
    is_late = counting.is_late(run.author, run.submitted_at)
    if exclusion is Exclusion.FROZEN and is_late:
        exclusion = Exclusion.LATE
    if exclusion and not why_not:
        deadline = counting.deadline_of(run.author)
        why_not = WHY_NOT[exclusion].format(deadline=deadline and clock.label(deadline), disturbed=disturbed)
        why_not += "" if counting.rules.best_version else _REMEDIES.get(exclusion, "")
    is_outdone = not (why_not or is_shown) and counting.rules.best_version
    if not (why_not or is_shown):
        why_not = "the board shows a better version" if is_outdone else "the board shows a later version"
    return Placing(
        row,
        row_count,
        why_not,
        disturbed,
        is_late,
        is_outdone,
        exclusion,
    )


def why_author_is_not_ranked(author: str, counting: Counting) -> str:
    rules = counting.rules
    if author in rules.organisers:
        return "organisers take no rank"
    if author in rules.disqualified:
        return f"disqualified: {rules.disqualified[author]}"
    if rules.is_house(author):
        return "this competition is served, so an entry with no --author is only a time to beat"
    return ""


def _disturbance(run: Run, counting: Counting) -> str:
    summary = Summary.of(run)
    if run.disturbed or not counting.is_disturbed(summary):
        return run.disturbed
    found = (
        f"the control kernel took {summary.control_us:.1f} µs, "
        f"and {counting.usual_control_us:.1f} is usual on this board"
    )
    if counting.rules.best_version:
        return found
    return f"{found}; if this machine is always so, keep its results apart with --out"
