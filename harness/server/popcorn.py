"""The routes that popcorn-cli uses. Its `cli_id` is a token of ours."""

import asyncio
import io
import json
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from rich.console import Console

from harness.hosting.people import Person
from harness.hosting.queue import Entry
from harness.hosting.refusal import Refusal
from harness.model.job import MODES
from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.server.access import Member, TheHost, Viewer
from harness.server.upload import take
from harness.service.hosted.host import Host
from harness.service.hosted.status import Status
from harness.views.error_map import show_error_maps
from harness.views.result import show_run

router = APIRouter(tags=["popcorn-cli"])
_POLL_S = 0.25
_POLLS_A_MESSAGE = 60  # a proxy ends a stream that is silent for long
_REPORT_COLUMNS = 100


@router.get("/auth/init")
def register() -> None:
    """Always refused: the client would go on to sign in with GPU MODE."""
    raise Refusal("there is no need to register here; write `cli_id: YOUR_TOKEN` in ~/.popcorn.yaml")


@router.get("/leaderboards")
def leaderboards(host: TheHost, viewer: Viewer) -> list[dict[str, Any]]:
    return [
        {"name": task.name, "description": task.description, "task": {"description": task.description}}
        for task in host.tasks(viewer)
    ]


@router.get("/gpus/{board}")
def gpus(host: TheHost, viewer: Viewer, board: str) -> list[str]:
    host.task(viewer, board)
    return [_gpu(host)]


@router.post("/user/join")
def join(host: TheHost, person: Member) -> dict[str, list[str]]:
    """A token is good for every board, so the code is not looked at."""
    return {"leaderboards": [task.name for task in host.tasks(person)]}


@router.get("/user/submissions")
def submissions(
    host: TheHost, person: Member, leaderboard: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> list[dict[str, Any]]:
    task = host.task(person, leaderboard).name if leaderboard else None
    return [
        _listed(entry) | {"runs": [{"gpu_type": _gpu(host), "score": _seconds(entry.score_us)}]}
        for entry in host.queue.of(person.author, task, limit)
    ]


@router.get("/user/submissions/{id}")
def submission(host: TheHost, person: Member, id: int) -> dict[str, Any]:
    """The client exits 1 only for a job that failed, so every verdict but `passed` is given as one."""
    entry = host.entry(person, id)
    status, runs = host.status(person, entry), list[dict[str, Any]]()
    job = {"status": {"waiting": "pending", "running": "running"}.get(entry.state, "failed"), "error": None}
    if run := status.run:
        passed = run.verdict is Verdict.PASSED
        common = {"runner": _gpu(host), "start_time": run.ran_at, "end_time": entry.finished_at}
        common_flags = {"secret": False, "passed": passed}
        # It shows nothing of a run but these fields, so each shape's time goes as a run of its own.
        times_us = {run.mode: run.score_us}
        times_us |= {f"benchmark {shape_label(it.shape)}": it.time_us for it in run.benchmarks if passed}
        runs = [
            {"mode": mode, "score": _seconds(us), **common, **common_flags} for mode, us in times_us.items()
        ]
        job["status"] = "succeeded" if passed else "failed"
    if job["status"] == "failed":
        job["error"] = _report(host, status)
    details = {"user_id": entry.author, "code": host.queue.source(entry), "runs": runs, "job": job}
    return _listed(entry) | details | {"runner_queue": _queue(host, status)}


@router.delete("/user/submissions/{id}")
def delete(host: TheHost, person: Member, id: int) -> dict[str, str]:
    """Cancels an entry that is still waiting. One that was judged stays on record."""
    host.cancel(person, id)
    return {"status": "ok"}


@router.post("/submission/{board}/{gpu}/{mode}", status_code=HTTPStatus.ACCEPTED)
def submit(
    host: TheHost, person: Member, board: str, gpu: str, mode: str, file: UploadFile
) -> dict[str, Any]:
    """Any GPU may be named, so that an entry with a `#!POPCORN gpu` line runs unchanged."""
    entry = _take(host, person, board, mode, file)
    return {"details": {"id": entry.id}, "runner_queue": _queue(host, host.status(person, entry))}


@router.post("/{board}/{gpu}/{mode}", response_class=StreamingResponse)
def stream(
    host: TheHost, person: Member, board: str, gpu: str, mode: str, file: UploadFile
) -> StreamingResponse:
    """Submit, and follow the entry as server-sent events. Clients before 1.3.16 use this."""
    events = _events(host, person, _take(host, person, board, mode, file).id)
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


def _take(host: Host, person: Person, board: str, mode: Any, file: UploadFile) -> Entry:
    if mode not in MODES:
        raise Refusal(f"the modes here are {', '.join(MODES)}; to profile, run `kernelrank profile` on a GPU")
    return take(host, person, file, board, mode)


async def _events(host: Host, person: Person, id: int) -> AsyncIterator[str]:
    def event(name: str, data: object) -> str:
        return f"event: {name}\ndata: {json.dumps(data)}\n\n"

    said, silent = "", 0
    while True:
        status = await run_in_threadpool(lambda: host.status(person, host.queue.get(id)))
        if not (status.entry.is_pending or (status.run and status.standing is None)):
            break
        if status.message != said or (silent := silent + 1) % _POLLS_A_MESSAGE == 0:
            yield event("status", {"message": (said := status.message)})
        await asyncio.sleep(_POLL_S)
    report = await run_in_threadpool(_report, host, status)
    if status.run and status.run.verdict is Verdict.PASSED:
        outcome = {"success": True, "passed": True, "stdout": report, "stderr": "", "result": {}}
        result = {"success": True, "error": "", "system": {}, "runs": {status.run.mode: {"run": outcome}}}
        yield event("result", {"results": [result], "reports": []})
    else:
        yield event("error", {"detail": report, "status_code": HTTPStatus.BAD_REQUEST.value})


def _report(host: Host, status: Status) -> str:
    """What a local run prints."""
    if not status.run:
        return status.message
    console = Console(file=(text := io.StringIO()), width=_REPORT_COLUMNS, markup=False, color_system=None)
    show_run(console, status.run, None, status.standing or "")
    if status.run.verdict is Verdict.WRONG:
        show_error_maps(console, host.store.attachments(status.run).error_maps)
    return text.getvalue()


def _listed(entry: Entry) -> dict[str, Any]:
    # The client cuts names by bytes, and crashes if that is inside a character.
    task, path = (text.encode("ascii", "replace").decode() for text in (entry.task, entry.path))
    fields = {"leaderboard_name": task, "file_name": path, "submission_time": entry.submitted_at}
    return {"id": entry.id, **fields, "done": not entry.is_pending}


def _queue(host: Host, status: Status) -> dict[str, Any] | None:
    if status.place is None:
        return None
    return {"runner": "kernelrank", "gpu": _gpu(host), "queued_jobs": status.place - 1}


def _gpu(host: Host) -> str:
    """The device's name, in a form that the client can put in a path."""
    return "".join(it if it.isascii() and it.isalnum() else "_" for it in host.device) or "GPU"


def _seconds(time_us: float | None) -> float | None:
    return time_us and time_us / 1e6
