"""How an upload stands, in a word and a phrase, for lists. It reads no record, so a list is quick."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from harness.model.verdict import Verdict
from harness.ranking.board import Row
from harness.server.accounts import Person
from harness.server.site import Site
from harness.server.status import why_not_ranked
from harness.store.queue import Job

_FOR_NO_RANK = {"test": "only checked", "benchmark": "only checked and timed"}


class Outcome(NamedTuple):
    """Only an upload that counts is `good`."""

    word: str
    tone: Literal["good", "plain", "bad"]
    note: str = ""


def outcome_of(site: Site, viewer: Person | None, job: Job) -> Outcome:
    if job.is_pending:
        return Outcome(job.state, "plain", site.status(viewer, job).message.removeprefix(job.state)[2:])
    if job.state == "cancelled":
        return Outcome(job.state, "plain")
    if job.error and job.mode == "leaderboard" and not job.disqualified:
        return Outcome("no verdict yet", "plain", "no fault of its own; it will be judged again")
    if job.outcome != Verdict.PASSED:
        return Outcome(job.outcome, "bad", job.disqualified)
    if job.mode != "leaderboard":
        return Outcome("right, not ranked", "plain", _FOR_NO_RANK.get(job.mode, "a trial"))
    is_on_boards = site.publisher.as_of > (job.finished_at or "")
    standings = site.publisher.live
    if not (is_on_boards and job.task in standings.boards):
        return Outcome("right", "plain", "it is being ranked")
    is_late = standings.countings[job.task].is_late(job.author, job.submitted_at)
    row = standings.boards[job.task].by_author.get(job.author)
    mark = standings.marks[job.task].get(job.author)
    if mark and mark.is_late and _is_of(job, mark.row):
        return Outcome(
            "counts, late", "good", f"less {site.rules.of_task(job.task).late_percent:g}% of its points"
        )
    if row and not is_late and _is_of(job, row):
        return Outcome(
            "counts", "good", "for the rank; a late one has the points" if mark and mark.is_late else ""
        )
    if row and not (is_late or job.disqualified) and job.score_us and job.score_us >= row.score_us:
        return Outcome("right, not the best", "plain")
    if row and not is_late:  # its own page says exactly why
        return Outcome("right, not ranked", "bad", site.status(viewer, job).why_not)
    return Outcome("right, not ranked", "bad", why_not_ranked(job, standings))


def version_numbers(jobs: Sequence[Job]) -> dict[int, int]:
    """The version of its entry that each of an author's jobs is, by the job's id. They count from 1."""
    versions: dict[tuple[str, str], dict[str, int]] = {}
    numbers = {}
    for job in sorted(jobs, key=lambda job: job.id):
        if job.state != "cancelled":
            own = versions.setdefault((job.task, job.name), {})
            numbers[job.id] = own.setdefault(job.sha256, len(own) + 1)
    return numbers


def upload_of(jobs: Sequence[Job], task: str, row: Row) -> Job | None:
    """The first of an author's uploads that gave a row its version."""
    own = [
        job
        for job in jobs
        if (job.task, job.mode) == (task, "leaderboard") and job.score_us and _is_of(job, row)
    ]
    return min(own, key=lambda job: job.id, default=None)


def _is_of(job: Job, row: Row) -> bool:
    return (job.name, job.sha256) == (row.submission, row.sha256)
