"""The JSON API. Docstrings here become its OpenAPI description."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, Request, UploadFile
from fastapi.responses import PlainTextResponse, Response
from pydantic import BaseModel, Field

from harness.model.error_map import ErrorMap
from harness.model.refusal import Refusal
from harness.ranking.board import Board
from harness.ranking.points import Overall
from harness.server.access import Member, TheSite, Viewer, organiser
from harness.server.roster import roster_csv
from harness.server.status import Status
from harness.server.upload import Mode, take
from harness.service.uploads import jobs_of_author
from harness.store.queue import State
from harness.views.export import row_json

router = APIRouter(prefix="/api", tags=["API"])
_Limit = Annotated[int, Query(ge=1, le=100_000)]


class TaskJson(BaseModel):
    """A task, with the shapes of the device that this server judges on."""

    task: str
    description: str
    default: bool
    deadline: datetime | None = Field(description="Your own, if you have an extension")
    tests: Sequence[Mapping[str, Any]]
    benchmarks: Sequence[Mapping[str, Any]]
    starters: list[str]
    files: list[str] = Field(description="Those that lie beside an entry when it is judged")


class BoardJson(BaseModel):
    """Each author's best version."""

    task: str
    device: str
    frozen_at: datetime | None
    row_count: int
    rows: list[dict[str, Any]] = Field(description="With the keys of leaderboard.csv, and `tied`")


class ListedEntry(BaseModel):
    """One upload."""

    id: int
    task: str
    author: str
    name: str
    mode: str
    submitted_at: str
    state: State
    verdict: str | None
    score_us: float | None


class EntryJson(ListedEntry):
    """One upload, with its place in the queue or its result."""

    url: str
    message: str
    place: int | None
    wait_s: int | None
    standing: str | None = Field(description="Its rank in words; null until the boards have taken it in")
    run: dict[str, Any] | None = Field(description="Its record")
    error_maps: Sequence[ErrorMap]


def _entry_json(site: TheSite, status: Status) -> EntryJson:
    return EntryJson(
        **vars(status.job),
        **{key: getattr(status, key) for key in ("message", "place", "wait_s", "standing")},
        url=f"{site.url}/entries/{status.job.id}",
        run=status.run.to_json() if status.run else None,
        error_maps=site.store.attachments(status.run).error_maps if status.run else (),
    )


@router.get("/tasks")
def tasks(site: TheSite, viewer: Viewer) -> list[TaskJson]:
    """The tasks. There are none until the competition opens."""
    return [
        TaskJson(
            task=task.name,
            description=task.description,
            default=task is site.competition.default_task,
            deadline=site.schedule(task, viewer).deadline,
            starters=site.starter_languages(task),
            files=[*task.format.staged_files(task)],
            **dataclasses.asdict(task.shapes[site.device_kind]),
        )
        for task in site.tasks(viewer)
    ]


@router.get("/boards/{task}")
def board(site: TheSite, viewer: Viewer, task: str, limit: _Limit = 100) -> BoardJson:
    """A board's first rows, and your own."""
    task = site.task(viewer, task).name
    standings = site.standings(viewer)
    board = standings.boards.get(task) or Board(task, site.device, site.device_kind, ())
    author = viewer.author if viewer else None
    shown = [row for at, row in enumerate(board.rows) if at < limit or row.author == author]
    rows = [row_json(board, row) | {"tied": row.tied} for row in shown]
    count = len(board.rows)
    return BoardJson(task=task, device=site.device, frozen_at=standings.frozen_at, row_count=count, rows=rows)


@router.get("/overall")
def overall(site: TheSite, viewer: Viewer, limit: _Limit = 100) -> Sequence[Overall]:
    """The standings over all tasks."""
    return site.standings(viewer).overall[:limit]


@router.post("/entries", status_code=HTTPStatus.ACCEPTED)
def submit(
    request: Request,
    site: TheSite,
    person: Member,
    file: UploadFile,
    task: Annotated[str, Form()] = "",
    mode: Annotated[Mode, Form()] = "leaderboard",
) -> EntryJson:
    """Submit a file or a zip. With no task, its `#!POPCORN leaderboard` line or the default task decides."""
    return _entry_json(site, take(request, person, file, task, mode))


@router.get("/entries")
def entries(site: TheSite, person: Member, limit: _Limit = 100) -> list[ListedEntry]:
    """Your uploads, or your team's, newest first."""
    return [ListedEntry(**vars(job)) for job in jobs_of_author(site.queue, person.author, most=limit)]


@router.get("/entries/{id}")
def entry(site: TheSite, viewer: Viewer, id: int) -> EntryJson:
    """How an entry stands."""
    return _entry_json(site, site.status(viewer, site.job(viewer, id)))


@router.delete("/entries/{id}")
def cancel(site: TheSite, person: Member, id: int) -> EntryJson:
    """Cancel an entry that is still waiting."""
    site.cancel(person, id)
    return _entry_json(site, site.status(person, site.job(person, id)))


@router.get("/entries/{id}/source", response_class=PlainTextResponse)
def source(site: TheSite, viewer: Viewer, id: int) -> str:
    """An entry's source, with any helper files in comments at its end."""
    return site.source_of(site.job(viewer, id))


@router.get("/entries/{id}/log", response_class=PlainTextResponse)
def log(site: TheSite, viewer: Viewer, id: int) -> str:
    """What an entry printed."""
    run = site.run_of(site.job(viewer, id))
    return site.store.attachments(run).log if run else ""


@router.get("/export.csv", dependencies=[Depends(organiser)], response_class=Response)
def export(site: TheSite, provisional: bool = False) -> Response:
    """For organisers: everyone who was invited, with their results.

    It is refused while a verdict or a leader's times are to come, unless it is asked for as `provisional`.
    """
    doubts = "; ".join(site.finals.doubts())
    if doubts and not provisional:
        cure = "Wait, or ask for /api/export.csv?provisional=true"
        raise Refusal(f"the results are not final yet: {doubts}. {cure}", HTTPStatus.CONFLICT)
    site.publisher.refresh()
    live = site.publisher.live
    if not live.boards:
        raise Refusal("the first judge is still starting; try again in a moment", HTTPStatus.CONFLICT)
    people = site.accounts.all()
    jobs = {person.author: jobs_of_author(site.queue, person.author) for person in people}
    content = roster_csv(people, jobs, live, site.rules, doubts)
    headers = {"Content-Disposition": 'attachment; filename="standings.csv"'}
    return Response(content, media_type="text/csv", headers=headers)
