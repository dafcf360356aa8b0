"""The routes that popcorn-cli uses. Its `cli_id` is a token of ours."""

import asyncio
import io
import json
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from rich.console import Console

from harness.model.job import MODES
from harness.model.refusal import Refusal
from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.server.access import Member, TheSite, Viewer
from harness.server.accounts import Person
from harness.server.site import Site
from harness.server.status import Status
from harness.server.upload import take
from harness.service.uploads import jobs_of_author
from harness.store.queue import Job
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
def leaderboards(site: TheSite, viewer: Viewer) -> list[dict[str, Any]]:
    return [
        {"name": task.name, "description": task.description, "task": {"description": task.description}}
        for task in site.tasks(viewer)
    ]


@router.get("/gpus/{board}")
def gpus(site: TheSite, viewer: Viewer, board: str) -> list[str]:
    site.task(viewer, board)
    return [_gpu(site)]


@router.post("/user/join")
def join(site: TheSite, person: Member) -> dict[str, list[str]]:
    """A token is good for every board, so the code is not looked at."""
    return {"leaderboards": [task.name for task in site.tasks(person)]}


@router.get("/user/submissions")
def submissions(
    site: TheSite, person: Member, leaderboard: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> list[dict[str, Any]]:
    task = site.task(person, leaderboard).name if leaderboard else None
    return [
        _listed(job) | {"runs": [{"gpu_type": _gpu(site), "score": _seconds(job.score_us)}]}
        for job in jobs_of_author(site.queue, person.author, task, limit)
    ]


@router.get("/user/submissions/{id}")
def submission(site: TheSite, person: Member, id: int) -> dict[str, Any]:
    """The client exits 1 only for a job that failed, so every verdict but `passed` is given as one."""
    job = site.job(person, id)
    status = site.status(person, job)
    runs: list[dict[str, Any]] = []
    progress = {
        "status": {"waiting": "pending", "running": "running"}.get(job.state, "failed"),
        "error": None,
    }
    run = status.run
    if run:
        passed = run.verdict is Verdict.PASSED
        common = {"runner": _gpu(site), "start_time": run.ran_at, "end_time": job.finished_at}
        common_flags = {"secret": False, "passed": passed}
        # It shows nothing of a run but these fields, so each shape's time goes as a run of its own.
        times_us = {run.mode: run.score_us}
        times_us |= {f"benchmark {shape_label(it.shape)}": it.time_us for it in run.benchmarks if passed}
        runs = [
            {"mode": mode, "score": _seconds(us), **common, **common_flags} for mode, us in times_us.items()
        ]
        progress["status"] = "succeeded" if passed else "failed"
    if progress["status"] == "failed":
        progress["error"] = _report(site, status)
    details = {"user_id": job.author, "code": site.source_of(job), "runs": runs, "job": progress}
    return _listed(job) | details | {"runner_queue": _queue(site, status)}


@router.delete("/user/submissions/{id}")
def delete(site: TheSite, person: Member, id: int) -> dict[str, str]:
    """Cancels an entry that is still waiting. One that was judged stays on record."""
    site.cancel(person, id)
    return {"status": "ok"}


@router.post("/submission/{board}/{gpu}/{mode}", status_code=HTTPStatus.ACCEPTED)
def submit(
    request: Request, site: TheSite, person: Member, board: str, gpu: str, mode: str, file: UploadFile
) -> dict[str, Any]:
    """Any GPU may be named, so that an entry with a `#!POPCORN gpu` line runs unchanged."""
    status = _take(request, person, board, mode, file)
    return {"details": {"id": status.job.id}, "runner_queue": _queue(site, status)}


@router.post("/{board}/{gpu}/{mode}", response_class=StreamingResponse)
def stream(
    request: Request, site: TheSite, person: Member, board: str, gpu: str, mode: str, file: UploadFile
) -> StreamingResponse:
    """Submit, and follow the entry as server-sent events. Clients before 1.3.16 use this."""
    events = _events(site, person, _take(request, person, board, mode, file).job.id)
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


def _take(request: Request, person: Person, board: str, mode: Any, file: UploadFile) -> Status:
    if mode not in MODES:
        raise Refusal(f"the modes here are {', '.join(MODES)}; to profile, run `kernelrank profile` on a GPU")
    return take(request, person, file, board, mode)


async def _events(site: Site, person: Person, id: int) -> AsyncIterator[str]:
    def event(name: str, data: object) -> str:
        return f"event: {name}\ndata: {json.dumps(data)}\n\n"

    said = ""
    polls = 0
    while True:
        status = await run_in_threadpool(lambda: site.status(person, site.job(person, id)))
        if not (status.job.is_pending or (status.run and status.standing is None)):
            break
        polls += 1
        if status.message != said or polls % _POLLS_A_MESSAGE == 0:
            said = status.message
            yield event("status", {"message": said})
        await asyncio.sleep(_POLL_S)
    report = await run_in_threadpool(_report, site, status)
    if status.run and status.run.verdict is Verdict.PASSED:
        outcome = {"success": True, "passed": True, "stdout": report, "stderr": "", "result": {}}
        result = {"success": True, "error": "", "system": {}, "runs": {status.run.mode: {"run": outcome}}}
        yield event("result", {"results": [result], "reports": []})
    else:
        yield event("error", {"detail": report, "status_code": HTTPStatus.BAD_REQUEST.value})


def _report(site: Site, status: Status) -> str:
    """What a local run prints."""
    if not status.run:
        return status.message
    text = io.StringIO()
    console = Console(file=text, width=_REPORT_COLUMNS, markup=False, color_system=None)
    show_run(console, status.run, None, status.standing or "")
    if status.run.verdict is Verdict.WRONG:
        show_error_maps(console, site.store.attachments(status.run).error_maps)
    return text.getvalue()


def _listed(job: Job) -> dict[str, Any]:
    # The client cuts names by bytes, and crashes if that is inside a character.
    task, path = (text.encode("ascii", "replace").decode() for text in (job.task, job.path))
    fields = {"leaderboard_name": task, "file_name": path, "submission_time": job.submitted_at}
    return {"id": job.id, **fields, "done": not job.is_pending}


def _queue(site: Site, status: Status) -> dict[str, Any] | None:
    if status.place is None:
        return None
    return {"runner": "kernelrank", "gpu": _gpu(site), "queued_jobs": status.place - 1}


def _gpu(site: Site) -> str:
    """The device's name, in a form that the client can put in a path."""
    return "".join(it if it.isascii() and it.isalnum() else "_" for it in site.device) or "GPU"


def _seconds(time_us: float | None) -> float | None:
    return time_us and time_us / 1e6
