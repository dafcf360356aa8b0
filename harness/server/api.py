"""The JSON API. Docstrings here become its OpenAPI description."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, Request, UploadFile
from fastapi.responses import PlainTextResponse, Response
from pydantic import BaseModel, Field

from harness.formats.starters import starters
from harness.hosting.people import Person
from harness.hosting.queue import Entry, State
from harness.hosting.refusal import Refusal
from harness.model.error_map import ErrorMap
from harness.ranking.best import Overall
from harness.server.access import Member, TheHost, Viewer, organiser
from harness.server.upload import Mode, take
from harness.views.export import row_json
from harness.views.roster import roster_csv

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


def _entry_json(request: Request, host: TheHost, viewer: Person | None, entry: Entry) -> EntryJson:
    status = host.status(viewer, entry)
    return EntryJson(
        **vars(entry),
        **{key: getattr(status, key) for key in ("message", "place", "wait_s", "standing")},
        url=f"{request.app.state.url}/entries/{entry.id}",
        run=status.run.to_json() if status.run else None,
        error_maps=host.store.attachments(status.run).error_maps if status.run else (),
    )


@router.get("/tasks")
def tasks(host: TheHost, viewer: Viewer) -> list[TaskJson]:
    """The tasks. There are none until the competition opens."""
    return [
        TaskJson(
            task=task.name,
            description=task.description,
            default=task is host.competition.default_task,
            deadline=host.rules.deadline_of(task, viewer),
            starters=[*starters(task)],
            files=[*task.format.staged_files(task)],
            **dataclasses.asdict(task.shapes[host.device_kind]),
        )
        for task in host.tasks(viewer)
    ]


@router.get("/boards/{task}")
def board(host: TheHost, viewer: Viewer, task: str, limit: _Limit = 100) -> BoardJson:
    """A board's first rows, and your own."""
    task, standings, author = host.task(viewer, task).name, host.standings(viewer), viewer and viewer.author
    best = standings.boards.get(task)
    rows = [
        row_json(best.board, row) | {"tied": row.tied}
        for at, row in enumerate(best.board.rows if best else ())
        if best and (at < limit or row.author == author)
    ]
    count = len(best.board.rows) if best else 0
    return BoardJson(task=task, device=host.device, frozen_at=standings.frozen_at, row_count=count, rows=rows)


@router.get("/overall")
def overall(host: TheHost, viewer: Viewer, limit: _Limit = 100) -> Sequence[Overall]:
    """The standings over all tasks."""
    return host.standings(viewer).overall[:limit]


@router.post("/entries", status_code=HTTPStatus.ACCEPTED)
def submit(
    request: Request,
    host: TheHost,
    person: Member,
    file: UploadFile,
    task: Annotated[str, Form()] = "",
    mode: Annotated[Mode, Form()] = "leaderboard",
) -> EntryJson:
    """Submit a file or a zip. With no task, its `#!POPCORN leaderboard` line or the default task decides."""
    return _entry_json(request, host, person, take(host, person, file, task, mode))


@router.get("/entries")
def entries(host: TheHost, person: Member, limit: _Limit = 100) -> list[ListedEntry]:
    """Your uploads, or your team's, newest first."""
    return [ListedEntry(**vars(entry)) for entry in host.queue.of(person.author, most=limit)]


@router.get("/entries/{id}")
def entry(request: Request, host: TheHost, viewer: Viewer, id: int) -> EntryJson:
    """How an entry stands."""
    return _entry_json(request, host, viewer, host.entry(viewer, id))


@router.delete("/entries/{id}")
def cancel(request: Request, host: TheHost, person: Member, id: int) -> EntryJson:
    """Cancel an entry that is still waiting."""
    host.cancel(person, id)
    return _entry_json(request, host, person, host.queue.get(id))


@router.get("/entries/{id}/source", response_class=PlainTextResponse)
def source(host: TheHost, viewer: Viewer, id: int) -> str:
    """An entry's source, with any helper files in comments at its end."""
    return host.queue.source(host.entry(viewer, id))


@router.get("/entries/{id}/log", response_class=PlainTextResponse)
def log(host: TheHost, viewer: Viewer, id: int) -> str:
    """What an entry printed."""
    run = host.run_of(host.entry(viewer, id))
    return host.store.attachments(run).log if run else ""


@router.get("/export.csv", dependencies=[Depends(organiser)], response_class=Response)
def export(host: TheHost) -> Response:
    """For organisers: everyone who was invited, with their results."""
    host.publisher.refresh()
    if not (live := host.publisher.live).boards:
        raise Refusal("the first judge is still starting; try again in a moment", HTTPStatus.CONFLICT)
    people = host.people.all()
    entries = {person.author: host.queue.of(person.author) for person in people}
    content = roster_csv(people, entries, live.boards, live.overall)
    headers = {"Content-Disposition": 'attachment; filename="standings.csv"'}
    return Response(content, media_type="text/csv", headers=headers)
