"""What a competitor is told of one upload: its place in the queue, or its run and its rank."""

import dataclasses
from dataclasses import dataclass

from harness.common import clock
from harness.common.text import plural
from harness.model.run import Run
from harness.ranking.counting import Exclusion
from harness.ranking.placing import WHY_NOT, Placing, place, why_author_is_not_ranked
from harness.service.publisher import Standings
from harness.service.wire import without_secrets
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
    placing: Placing | None = None

    @property
    def why_not(self) -> str:
        return self.placing.why_not if self.placing else ""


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


def judged_status(job: Job, run: Run, standings: Standings, index: Index) -> Status:
    """The status of a job whose run the standings have taken in."""
    placing = placing_of(run, standings, index)
    if placing and job.disqualified:
        placing = dataclasses.replace(placing, why_not=f"disqualified: {job.disqualified}", is_outdone=False)
    said = standing_of(run, placing, names_flags=False)
    if placing is None and job.error and job.mode == "leaderboard":
        said = f"{said} {_WILL_BE_JUDGED_AGAIN}".strip()
    elif placing and placing.exclusion is Exclusion.DISTURBED:
        said = f"{said}. {_WILL_BE_JUDGED_AGAIN}"
    return Status(job, run.verdict.value, run=without_secrets(run), standing=said, placing=placing)


def placing_of(run: Run, standings: Standings, index: Index) -> Placing | None:
    """Where a run stands. None if it was not made to be ranked, or did not pass."""
    board = standings.boards.get(run.task)
    if board is None or not run.rankable:
        return None
    counting = standings.countings[run.task]
    row = board.by_author.get(run.author)
    runs = [Summary.of(run)]
    if row is None or (run.score_us or 0) < row.score_us:  # so its entry's other runs may be the reason
        runs = [other for other in index.summaries(run.row) if other.device == run.device]
    exclusion = counting.exclusions(runs).get(run.id)
    if run.device != board.device:
        exclusion = Exclusion.STALE
    return place(run, exclusion, row, len(board.rows), counting)


def why_not_ranked(job: Job, standings: Standings) -> str:
    """Why an upload that passed, and was made to be ranked, gives its author no row. It reads no record."""
    counting = standings.countings[job.task]
    if job.disqualified:
        return f"it is disqualified: {job.disqualified}"
    of_author = why_author_is_not_ranked(job.author, counting)
    if of_author:
        return of_author
    if job.error:
        return "it has no time that counts, through no fault of its own"
    deadline = counting.deadline_of(job.author)
    if deadline and counting.is_late(job.author, job.submitted_at):
        return WHY_NOT[Exclusion.LATE].format(deadline=clock.label(deadline))
    if not job.score_us:
        return "it ran in an emulation, which is not timed"
    if standings.boards[job.task].warnings:
        return WHY_NOT[Exclusion.WEAK]
    if job.version in counting.withdrawn:
        return WHY_NOT[Exclusion.WITHDRAWN]
    return "another run of this version failed, or the task has changed since"
