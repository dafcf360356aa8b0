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
from harness.hosting.refusal import Refusal
from harness.ranking.best import BestBoard
from harness.ranking.board import Row
from harness.server.access import TheHost, Viewer
from harness.server.templating import page, part
from harness.service.hosted.publisher import Standings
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
def home(request: Request, host: TheHost, viewer: Viewer, q: _Search = "", number: _Number = 1) -> Response:
    tasks, wanted = host.tasks(viewer), q.strip().casefold()
    standings = host.standings(viewer) if tasks else Standings()
    found = Found([place for place in standings.overall if wanted in place.author.casefold()], q, number)
    return page(request, "home", viewer, tasks=tasks, standings=standings, found=found, device=host.device)


@router.get("/tasks/{name}")
def task(
    request: Request, host: TheHost, viewer: Viewer, name: str, q: _Search = "", number: _Number = 1
) -> Response:
    task, standings = host.task(viewer, name), host.standings(viewer)
    best, published = standings.boards.get(task.name), []
    if best and host.rules.sources_public:
        for row in _search(best, q, number).rows:
            uploads = host.queue.uploads_of(row.author, task.name, row.sha256)
            published += [entry for entry in uploads if entry.score_us][:1]
    return page(
        request,
        "task",
        viewer,
        task=task,
        facts=facts_of(task),
        shapes=task.shapes[host.device_kind],
        starters=starters(task),
        files=task.format.staged_files(task),
        standings=standings,
        best=best,
        search=q,
        table=best and _table(best, q, number),
        plots=best and _plots(best),
        published=published,
    )


@router.get("/tasks/{name}/starters/{language}", response_class=PlainTextResponse)
def download_starter(host: TheHost, viewer: Viewer, name: str, language: str) -> str:
    return starter(host.task(viewer, name), language)


@router.get("/tasks/{name}/files/{file:path}", response_class=PlainTextResponse)
def download_file(host: TheHost, viewer: Viewer, name: str, file: str) -> Response:
    """One of the files that an entry finds beside itself, such as reference.py."""
    task = host.task(viewer, name)
    if (content := task.format.staged_files(task).get(file)) is None:
        raise Refusal(f"{task.name} has no such file", HTTPStatus.NOT_FOUND)
    return PlainTextResponse(content)


def _search(best: BestBoard, search: str, number: int) -> Found[Row]:
    wanted = search.strip().casefold()
    rows = (
        [row for row in best.board.rows if wanted in entry_name(row).casefold()]
        if wanted
        else best.board.rows
    )
    return Found(rows, search, number)


@functools.lru_cache(16)
def _table(best: BestBoard, search: str, number: int) -> Markup:
    found = _search(best, search, number)
    return part("table", board=dataclasses.replace(best.board, rows=tuple(found.rows)), found=found)


@functools.lru_cache(16)
def _plots(best: BestBoard) -> Markup:
    return part("board_plots", board=best.board)
