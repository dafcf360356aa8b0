"""What a competitor is told of one upload: its place in the queue, or its run and its rank."""

import dataclasses
from dataclasses import dataclass

from harness.common.text import plural
from harness.model.run import Run
from harness.ranking.counting import Exclusion
from harness.ranking.placing import place
from harness.service.publisher import Standings
from harness.store.index import Index
from harness.store.queue import Job
from harness.store.summary import Summary
from harness.views.result import standing_of

_WILL_BE_JUDGED_AGAIN = "It will be judged again, and keeps its time of submission."
_LONGEST_WAIT_IN_SECONDS_S = 90


@dataclass(frozen=True)
class Status:
    """An upload as it stands now."""

    job: Job
    message: str  # its state, in words
    place: int | None = None  # in the queue, from 1
    wait_s: int | None = None  # until it is likely to start
    run: Run | None = None
    standing: str | None = None  # its score and rank in words; None until the boards have taken it in


def waiting_message(job: Job, place: int, wait_s: int | None, is_paused: bool) -> str:
    message = f"waiting, number {place:,} in the queue"
    if is_paused:
        message += "; judging is paused"
    elif wait_s and wait_s < _LONGEST_WAIT_IN_SECONDS_S:
        message += f", for about {wait_s} s"
    elif wait_s:
        message += f", for about {plural(round(wait_s / 60), 'minute')}"
    if job.tries or job.repeats:
        message += "; it is being judged again, and keeps its time of submission"
    return message


def standing(job: Job, run: Run, standings: Standings, index: Index) -> str:
    """A run's score, and its author's rank or why it gives none."""
    board = standings.boards.get(run.task)
    if board is None or not run.rankable:
        is_unsettled = job.error and job.mode == "leaderboard"
        return f"{standing_of(run, None)} {_WILL_BE_JUDGED_AGAIN if is_unsettled else ''}".strip()
    counting = standings.countings[run.task]
    row = board.by_author.get(run.author)
    runs = [Summary.of(run)]
    if row is None or (run.score_us or 0) < row.score_us:  # so its entry's other runs may be the reason
        runs = [other for other in index.summaries(run.row) if other.device == run.device]
    exclusion = counting.exclusions(runs).get(run.id)
    if run.device != board.device:
        exclusion = Exclusion.STALE
    placing = place(run, exclusion, row, len(board.rows), counting)
    if job.disqualified:
        placing = dataclasses.replace(placing, why_not=f"disqualified: {job.disqualified}", is_outdone=False)
    said = standing_of(run, placing)
    return f"{said}. {_WILL_BE_JUDGED_AGAIN}" if exclusion is Exclusion.DISTURBED else said
