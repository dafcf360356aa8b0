"""The public pages: the overall standings, and each task with its board and starters."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from markupsafe import Markup

from harness.formats.starters import starter
from harness.model.refusal import Refusal
from harness.ranking.board import Row
from harness.ranking.points import Overall
from harness.server.access import TheSite, Viewer
from harness.server.accounts import Person
from harness.server.listing import ROWS_A_PAGE, Listing, TheView, View, in_order, matching
from harness.server.outcomes import upload_of
from harness.server.own_standing import own_standings
from harness.server.site import Site
from harness.server.templating import page, part
from harness.service.publisher import Standings
from harness.service.uploads import uploads_of_source
from harness.views.page.standings import sort_keys
from harness.views.tasks import contract_of

router = APIRouter(tags=["Site"], default_response_class=HTMLResponse)


@router.get("/")
def home(request: Request, site: TheSite, viewer: Viewer, view: TheView) -> Response:
    tasks = site.tasks(viewer)
    standings = site.standings(viewer) if tasks else Standings()
    members = site.accounts.members() if view.q else {}
    places = _sorted_places(standings, view.sort, view.order)
    found = matching(places, view.q, lambda place: (place.author, *members.get(place.author, ())))
    return page(
        request,
        "home",
        viewer,
        tasks=tasks,
        upcoming=site.upcoming_tasks(viewer),
        standings=standings,
        listing=Listing(found, view),
        own=own_standings(site, viewer),
        own_place=next((it for it in standings.overall if it.author == viewer.author), None)
        if viewer
        else None,
    )


@router.get("/tasks/{name}")
def task(request: Request, site: TheSite, viewer: Viewer, name: str, view: TheView) -> Response:
    task = site.task(viewer, name)
    standings = site.standings(viewer)
    board = standings.boards.get(task.name)
    own_row = board.by_author.get(viewer.author) if board and viewer else None
    own_at = next((at for at, row in enumerate(board.rows) if row is own_row), 0) if board and own_row else 0
    return page(
        request,
        "task",
        viewer,
        task=task,
        contract=contract_of(task),
        tensors=site.tensors.of(task),
        shapes=task.shapes[site.device_kind],
        starters=site.starter_languages(task),
        files=task.format.staged_files(task),
        standings=standings,
        board=board,
        view=view,
        own=own_standings(site, viewer, task.name).get(task.name),
        own_page=View().link(page=own_at // ROWS_A_PAGE + 1),
        table=board and _table(site, viewer, standings, task.name, view),
        plots=board and _plots(standings, task.name),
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


@functools.lru_cache(16)
def _sorted_places(standings: Standings, sort: str, order: Any) -> Sequence[Overall]:
    keys: dict[str, Callable[[Overall], Any]] = {
        "Author": lambda it: it.author,
        "Points": lambda it: it.points,
    }
    for task in standings.boards:
        keys[f"task {task}"] = functools.partial(_points_on, task)
    return in_order(standings.overall, View(sort=sort, order=order), keys)


def _points_on(task: str, place: Overall) -> float | None:
    return place.by_task.get(task)


@functools.lru_cache(16)
def _sorted_rows(standings: Standings, task: str, sort: str, order: Any) -> Sequence[Row]:
    board = standings.boards[task]
    return in_order(board.rows, View(sort=sort, order=order), sort_keys(board))


def _table(site: Site, viewer: Person | None, standings: Standings, task: str, view: View) -> Markup:
    """One page of a board. A row is a link where the reader may see its upload."""
    members = site.accounts.members() if view.q else {}
    rows = _sorted_rows(standings, task, view.sort, view.order)
    found = matching(rows, view.q, lambda row: (row.author, row.submission, *members.get(row.author, ())))
    listing = Listing(found, view)
    may_see_all = site.rules.sources_public or (viewer is not None and viewer.is_organiser)
    own = next((row.author for row in listing.rows if viewer and row.author == viewer.author), None)
    links = []
    for row in listing.rows:
        if may_see_all or row.author == own:
            upload = upload_of(uploads_of_source(site.queue, row.author, task, row.sha256), task, row)
            if upload:
                links.append((row.author, f"/entries/{upload.id}"))
    authors = tuple(row.author for row in listing.rows)
    view = dataclasses.replace(view, page=listing.page)
    return _drawn_rows(standings, task, authors, view, own, tuple(links)) + part(
        "pager", listing=listing, to="board"
    )


@functools.lru_cache(64)
def _drawn_rows(
    standings: Standings,
    task: str,
    authors: Sequence[str],
    view: View,
    own: str | None,
    links: Sequence[tuple[str, str]],
) -> Markup:
    board = standings.boards[task]
    shown = dataclasses.replace(board, rows=tuple(board.by_author[author] for author in authors))
    return part("table", board=shown, view=view, own=own, links=dict(links))


@functools.lru_cache(16)
def _plots(standings: Standings, task: str) -> Markup:
    return part("board_plots", board=standings.boards[task], boards=[*standings.boards.values()])
