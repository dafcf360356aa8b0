"""What counts for one author on each task."""

from dataclasses import dataclass

from harness.ranking.board import Row
from harness.ranking.points import shown_points
from harness.server.accounts import Person
from harness.server.outcomes import upload_of, version_numbers
from harness.server.site import Site
from harness.service.uploads import jobs_of_author
from harness.store.queue import Job


@dataclass(frozen=True)
class OwnStanding:
    """The version that earns an author's points. During a freeze, what would tell of others is left out."""

    row: Row
    upload: Job | None  # None if it was judged by a command, and not uploaded
    version: int | None
    is_late: bool
    points: float | None
    ranked: Row | None  # their row on the board that they can see
    row_count: int


def own_standings(site: Site, viewer: Person | None, task: str | None = None) -> dict[str, OwnStanding]:
    """By task, for this one or for all in which something counts."""
    if viewer is None or not site.tasks(viewer):
        return {}
    shown = site.standings(viewer)
    marks = {
        name: own[viewer.author]
        for name, own in site.publisher.live.marks.items()
        if viewer.author in own and task in (None, name)
    }
    jobs = jobs_of_author(site.queue, viewer.author, task) if marks else []
    numbers = version_numbers(jobs)
    found = {}
    for name, mark in marks.items():
        upload = upload_of(jobs, name, mark.row)
        board = shown.boards.get(name)
        tells_of_others = shown.frozen_at and not site.rules.of_task(name).thresholds
        found[name] = OwnStanding(
            mark.row,
            upload,
            numbers[upload.id] if upload else None,
            mark.is_late,
            None if tells_of_others else shown_points(mark.points),
            board.by_author.get(viewer.author) if board else None,
            board.row_count if board else 0,
        )
    return found
