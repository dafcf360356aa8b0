"""A competitor's pages: submitting, and their own entries."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import HTMLResponse, Response

from harness.common.errors import UsageError
from harness.model.submission import BY_DEFAULT
from harness.server.access import FormSender, Member, TheSite, Viewer
from harness.server.listing import Listing, TheView
from harness.server.outcomes import outcome_of, version_numbers
from harness.server.own_standing import own_standings
from harness.server.site import Site
from harness.server.templating import go_to, page
from harness.server.upload import Mode, take
from harness.service.uploads import jobs_of_author
from harness.store.queue import Job
from harness.submission.task_choice import choose_task
from harness.views.error_map import error_map_lines
from harness.views.result import notes_on

router = APIRouter(tags=["Site"], default_response_class=HTMLResponse)


@router.get("/entries")
def entries(request: Request, site: TheSite, person: Member, view: TheView) -> Response:
    jobs = jobs_of_author(site.queue, person.author)
    listing = Listing(jobs, view)
    progress = [board.of_author(person.author) for board in site.publisher.live.boards.values()]
    return page(
        request,
        "entries",
        person,
        tasks=site.tasks(person),
        own=own_standings(site, person),
        listing=listing,
        outcomes={job.id: outcome_of(site, person, job) for job in listing.rows},
        versions=version_numbers(jobs),
        progress=[board for board in progress if board.rows],
    )


@router.post("/entries")
def submit(
    request: Request,
    person: FormSender,
    file: UploadFile,
    task: Annotated[str, Form()] = "",
    mode: Annotated[Mode, Form()] = "leaderboard",
) -> Response:
    return go_to(f"/entries/{take(request, person, file, task, mode, may_be_double_tap=True).job.id}")


@router.get("/entries/{id}")
def entry(request: Request, site: TheSite, viewer: Viewer, id: int) -> Response:
    job = site.job(viewer, id)
    status = site.status(viewer, job)
    kept = status.run and site.store.attachments(status.run)
    source = site.source_of(job)
    is_insider = viewer is not None and (viewer.is_organiser or viewer.author == job.author)
    return page(
        request,
        "entry",
        viewer,
        entry=job,
        status=status,
        is_insider=is_insider,
        outcome=outcome_of(site, viewer, job) if is_insider else None,  # which could tell past a freeze
        version=version_numbers(jobs_of_author(site.queue, job.author, job.task)).get(job.id),
        other_task=_other_task(site, job, source),
        notes=notes_on(status.run) if status.run else [],
        error_map="\n".join(line.plain for line in error_map_lines(kept.error_maps if kept else ())),
        log=kept.log if kept else "",
        source=source,
    )


@router.post("/entries/{id}/cancel")
def cancel(site: TheSite, person: FormSender, id: int) -> Response:
    site.cancel(person, id)
    return go_to(f"/entries/{id}")


def _other_task(site: Site, job: Job, source: str) -> str:
    """The task that a source's `#!POPCORN` line names, if it was submitted for another."""
    with suppress(UsageError):
        choice = choose_task(site.competition, source, None)
        if choice.rule != BY_DEFAULT and choice.task.name != job.task:
            return choice.task.name
    return ""
