"""What a competitor is told of one entry: its place in the queue, or its run and its rank."""

from dataclasses import dataclass

from harness.common import clock
from harness.common.text import plural
from harness.hosting.people import Person
from harness.hosting.queue import Entry
from harness.model.run import Run
from harness.ranking.counting import is_current
from harness.service.hosted.publisher import Standings
from harness.store.summary import Summary
from harness.views.result import standing_of
from harness.views.terminal import figure


@dataclass(frozen=True)
class Status:
    """An entry as it stands now."""

    entry: Entry
    message: str  # its state, in words
    place: int | None = None  # in the queue, from 1
    wait_s: int | None = None  # until it is likely to start
    run: Run | None = None
    standing: str | None = None  # its score and rank in words; None until the boards have taken it in


def waiting_message(entry: Entry, place: int, wait_s: int | None, is_paused: bool) -> str:
    message = f"waiting, number {place:,} in the queue"
    if is_paused:
        message += "; judging is paused"
    elif wait_s:
        message += (
            f", for about {wait_s} s"
            if wait_s < 90
            else f", for about {plural(round(wait_s / 60), 'minute')}"
        )
    return message + ("; it is being tried again, through no fault of its own" if entry.tries else "")


def standing(entry: Entry, run: Run, sender: Person | None, standings: Standings) -> str:
    """A run's score, and its author's rank or why it gives none."""
    if not (run.rankable and run.score_us and (best := standings.boards.get(run.task))):
        return standing_of(run, None)
    score, row, summary = f"score {figure(run.score_us)} µs", best.by_author.get(run.author), Summary.of(run)
    submitted, deadline = clock.read(run.submitted_at), best.rules.task_version.deadline
    deadline = deadline and max(deadline, (sender and sender.extension) or deadline)
    reasons = {
        "organisers take no rank": sender and sender.is_organiser,
        f"disqualified: {entry.disqualified or (sender and sender.disqualified)}": entry.disqualified
        or (sender and sender.disqualified),
        "an organiser has withdrawn this version": best.rules.is_withdrawn(summary),
        "the task cannot tell right from wrong, so it ranks nobody": run.warnings,
        "it is after the deadline": deadline and submitted > deadline,
        "the task or the device has changed since; see the board": run.device != best.board.device
        or not is_current(summary, best.rules.task_version),
        "the device was disturbed; submit it again": best.rules.is_disturbed(summary),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        return f"{score}; not ranked: {reason}"
    if standings.frozen_at and submitted > standings.frozen_at:
        return f"{score}; it counts, but the board is frozen, so its rank is not shown"
    if row is None:
        return f"{score}; not ranked: another run of this version was wrong or unfair"
    rank = f"rank {row.rank}{' (tied)' if row.tied else ''} of {len(best.board.rows)}"
    if row.sha256 != run.sha256:
        return f"{score}; the board keeps your best, {row.submission}: {figure(row.score_us)} µs, {rank}"
    pooled = f", by the median of {row.runs:,} runs ({figure(row.score_us)} µs)" if row.runs > 1 else ""
    return f"{score}; {rank}{pooled}"
