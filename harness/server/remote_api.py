"""The routes behind `--server` and `Judge(server=)`. Their answers may change with the release."""

import asyncio
import dataclasses
import json
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from harness.model.refusal import Refusal
from harness.model.run import Run
from harness.ranking.standing import standings
from harness.server.access import Member, TheSite
from harness.server.accounts import Person
from harness.server.call_models import Call
from harness.server.calls import call_state, take_call
from harness.server.site import Site
from harness.server.status import placing_of
from harness.service import wire
from harness.service.backend import Recorded
from harness.service.uploads import jobs_of_author
from harness.service.wire import without_secrets
from harness.store.history import NO_RUN_YET, EntryLookup, NotRecorded, find

router = APIRouter(prefix="/api", tags=["Clients"])
_LOOK_EVERY_S = 0.01
_Text = Annotated[str | None, Query(max_length=1000)]


def _json(value: object, status: int = HTTPStatus.OK) -> Response:
    return Response(wire.dumps(value), status, media_type="application/json")


@router.get("/competition")
def competition(site: TheSite, person: Member) -> Response:
    """The device, whose entries yours are, and all that is public of each task."""
    tasks = site.open_tasks(person)
    if not site.device:
        raise Refusal("the server's first judge is starting", HTTPStatus.SERVICE_UNAVAILABLE, retry_after_s=1)
    served = [wire.task_json(task) | {"deadline": site.schedule(task, person).deadline} for task in tasks]
    return _json(
        {"device": site.device, "device_kind": site.device_kind, "author": person.author, "tasks": served}
    )


@router.get("/boards")
def boards(site: TheSite, person: Member, top: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """Every board that has something to show, with its first rows and your own."""
    shown = []
    opened = {task.name for task in site.tasks(person)}
    for board in site.standings(person).boards.values():
        if not person.is_organiser:  # during a freeze, these would tell what others are doing
            board = dataclasses.replace(
                board, stale_runs=0, late_runs=0, disturbed_runs=0, withdrawn_versions=0
            )
        # One row more than is shown, so that the client can mark the gap.
        rows = [
            row
            for at, row in enumerate(board.rows)
            if top is None or at <= top or row.author == person.author
        ]
        if board.task in opened and not board.is_blank:
            shown.append(wire.board_json(board, rows))
    return _json(shown)


@router.post("/calls", status_code=HTTPStatus.ACCEPTED)
def start_call(request: Request, site: TheSite, person: Member, call: Call) -> Response:
    """Have an entry judged, or given to a tool. A 429 with `Retry-After` means: send it again then."""
    job = take_call(site, person, call, request.state.received_at)
    return _json(call_state(site, person, job), HTTPStatus.ACCEPTED)


@router.get("/calls/{id}")
async def follow_call(
    site: TheSite,
    person: Member,
    id: int,
    since: _Text = None,
    wait_s: Annotated[float, Query(ge=0, le=10)] = 0,
) -> Response:
    """How a call stands. It waits up to `wait_s` for the message to differ from `since`."""
    deadline = time.monotonic() + wait_s
    while True:
        mark = site.progress_mark(id)
        state = await run_in_threadpool(
            lambda: call_state(site, person, site.job(person, id, to_change=True, may_be_call=True))
        )
        if state["is_over"] or state["message"] != since or time.monotonic() >= deadline:
            return await run_in_threadpool(_json, state)
        while site.progress_mark(id) == mark and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY_S)


@router.delete("/calls/{id}")
def cancel_call(site: TheSite, person: Member, id: int) -> Response:
    """End a call. A competitor's run for a rank is judged to its end, once it has started."""
    site.cancel(person, id, even_if_running=True)
    return _json(call_state(site, person, site.job(person, id, may_be_call=True)))


@router.get("/runs")
def runs(
    site: TheSite, person: Member, entry: _Text = None, task: _Text = None, author: _Text = None
) -> Response:
    """The runs of one of your entries, named as `show` takes it. An organiser may name anyone's."""
    found = _find(site, person, entry, task, author)
    own = [without_secrets(run) for version in found.versions for run in version.runs]
    return _json({"runs": own, "id": found.run.id, "whole_entry": found.whole_entry})


@router.get("/runs/{run_id}")
def run(site: TheSite, person: Member, run_id: str) -> Response:
    """One of your runs, with its source, log and rank."""
    calls = site.queue.where("run_id = ? AND method = 'judge' AND author = ?", run_id, person.author)
    answer = calls and site.queue.answer_of(run_id)
    if answer:
        return _json(json.loads(answer)["result"])
    found = _find(site, person, run_id, None, None).run
    placing = placing_of(found, site.standings(person), site.store.index)
    return _json(Recorded(without_secrets(found), site.store.attachments(found), placing))


@router.get("/runs/{run_id}/history")
def history(site: TheSite, person: Member, run_id: str) -> Response:
    """How each version of a run's entry has fared."""
    boards = site.service.live_boards if person.is_organiser else site.service.boards
    return _json([*standings(_find(site, person, run_id, None, None).versions, boards)])


def _find(
    site: Site, person: Person, reference: str | None, task: str | None, author: str | None
) -> EntryLookup:
    is_shown: Callable[[Run], bool] | None = None
    if not person.is_organiser:
        if author not in (None, person.author):
            raise Refusal("entries are private, so you can look only at your own", HTTPStatus.FORBIDDEN)
        author = person.author
        run_ids = {job.run_id for job in jobs_of_author(site.queue, author)}

        def is_shown(run: Run) -> bool:
            return run.id in run_ids  # the leaders' further runs would tell who leads

    try:
        if reference is None:
            judged = [job for job in jobs_of_author(site.queue, author or person.author, task) if job.verdict]
            if not judged:
                raise NotRecorded(NO_RUN_YET)
            reference = judged[0].run_id
        return find(site.store.index, reference, task, author, is_shown)
    except NotRecorded as error:
        raise Refusal(str(error), HTTPStatus.NOT_FOUND) from None
