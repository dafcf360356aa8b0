"""The public pages: the overall standings, and each task with its board and starters."""

import dataclasses
import functools
from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated, Generic, TypeVar

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from markupsafe import Markup

from harness.formats.starters import starter, starters
from harness.model.refusal import Refusal
from harness.ranking.board import Board, Row
from harness.server.access import TheSite, Viewer
from harness.server.templating import page, part
from harness.service.publisher import Standings
from harness.service.uploads import uploads_of_source
from harness.views.tasks import facts_of
from harness.views.terminal import entry_name

router = APIRouter(tags=["Site"], default_response_class=HTMLResponse)
_ROWS_A_PAGE = 50
_Item = TypeVar("_Item")
_Search = Annotated[str, Query(max_length=200)]
_Number = Annotated[int, Query(alias="page", ge=1, le=10**6)]


@dataclasses.dataclass(frozen=True)
class Found(Generic[_Item]):
    """One page of the rows that a search has found."""

    every: Sequence[_Item]
    search: str
    number: int

    @property
    def rows(self) -> Sequence[_Item]:
        return self.every[(self.number - 1) * _ROWS_A_PAGE : self.number * _ROWS_A_PAGE]

    @property
    def has_more(self) -> bool:
        return self.number * _ROWS_A_PAGE < len(self.every)


@router.get("/")
def home(request: Request, site: TheSite, viewer: Viewer, q: _Search = "", number: _Number = 1) -> Response:
    tasks = site.tasks(viewer)
    wanted = q.strip().casefold()
    standings = site.standings(viewer) if tasks else Standings()
    found = Found([place for place in standings.overall if wanted in place.author.casefold()], q, number)
    return page(request, "home", viewer, tasks=tasks, standings=standings, found=found, device=site.device)


@router.get("/tasks/{name}")
def task(
    request: Request, site: TheSite, viewer: Viewer, name: str, q: _Search = "", number: _Number = 1
) -> Response:
    task = site.task(viewer, name)
    standings = site.standings(viewer)
    board = standings.boards.get(task.name)
    published = []
    if board and site.rules.sources_public:
        for row in _search(board, q, number).rows:
            uploads = uploads_of_source(site.queue, row.author, task.name, row.sha256)
            published += [job for job in uploads if job.score_us][:1]
    return page(
        request,
        "task",
        viewer,
        task=task,
        facts=facts_of(task),
        shapes=task.shapes[site.device_kind],
        starters=starters(task),
        files=task.format.staged_files(task),
        standings=standings,
        board=board,
        search=q,
        table=board and _table(standings, task.name, q, number),
        plots=board and _plots(standings, task.name),
        published=published,
    )


@router.get("/tasks/{name}/starters/{language}", response_class=PlainTextResponse)
def download_starter(site: TheSite, viewer: Viewer, name: str, language: str) -> str:
    return starter(site.task(viewer, name), language)


@router.get("/tasks/{name}/files/{file:path}", response_class=PlainTextResponse)
def download_file(site: TheSite, viewer: Viewer, name: str, file: str) -> Response:
    """One of the files that an entry finds beside itself, such as reference.py."""
    task = site.task(viewer, name)
    content = task.format.staged_files(task).get(file)
    if content is None:
        raise Refusal(f"{task.name} has no such file", HTTPStatus.NOT_FOUND)
    return PlainTextResponse(content)


def _search(board: Board, search: str, number: int) -> Found[Row]:
    wanted = search.strip().casefold()
    rows = [row for row in board.rows if wanted in entry_name(row).casefold()] if wanted else board.rows
    return Found(rows, search, number)


@functools.lru_cache(16)
def _table(standings: Standings, task: str, search: str, number: int) -> Markup:
    board = standings.boards[task]
    found = _search(board, search, number)
    return part("table", board=dataclasses.replace(board, rows=tuple(found.rows)), found=found)


@functools.lru_cache(16)
def _plots(standings: Standings, task: str) -> Markup:
    return part("board_plots", board=standings.boards[task])
