"""A competitor's pages: signing in, submitting, and their own entries."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import HTMLResponse, Response

from harness.model.refusal import Refusal
from harness.server.access import COOKIE, UNKNOWN_TOKEN, FormSender, Member, TheSite, Viewer
from harness.server.templating import go_to, page
from harness.server.upload import Mode, take
from harness.service.uploads import jobs_of_author
from harness.views.error_map import error_map_lines
from harness.views.result import notes_on

router = APIRouter(tags=["Site"], default_response_class=HTMLResponse)
_SIGNED_IN_S = 180 * 86400
_MOST_LISTED = 200


@router.get("/sign-in")
def sign_in_page(request: Request, viewer: Viewer) -> Response:
    """A sign-in link has the token after a `#`, so that it reaches no log. The page's script posts it."""
    return page(request, "sign_in", viewer)


@router.post("/sign-in")
def sign_in(request: Request, site: TheSite, token: Annotated[str, Form()]) -> Response:
    token = token.rpartition("#")[2].strip()  # the whole link will do
    if not site.accounts.with_token(token):
        raise Refusal(UNKNOWN_TOKEN, HTTPStatus.UNAUTHORIZED)
    response = go_to("/")
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, token, _SIGNED_IN_S, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(person: FormSender) -> Response:
    response = go_to("/")
    response.delete_cookie(COOKIE)
    return response


@router.get("/entries")
def entries(request: Request, site: TheSite, person: Member) -> Response:
    own = jobs_of_author(site.queue, person.author, most=_MOST_LISTED)
    messages = {job.id: site.status(person, job).message for job in own if job.is_pending}
    progress = [board.of_author(person.author) for board in site.publisher.live.boards.values()]
    values = {"entries": own, "messages": messages, "progress": [board for board in progress if board.rows]}
    return page(request, "entries", person, tasks=site.tasks(person), **values)


@router.post("/entries")
def submit(
    request: Request,
    person: FormSender,
    file: UploadFile,
    task: Annotated[str, Form()] = "",
    mode: Annotated[Mode, Form()] = "leaderboard",
) -> Response:
    return go_to(f"/entries/{take(request, person, file, task, mode).id}")


@router.get("/entries/{id}")
def entry(request: Request, site: TheSite, viewer: Viewer, id: int) -> Response:
    job = site.job(viewer, id)
    status = site.status(viewer, job)
    kept = status.run and site.store.attachments(status.run)
    return page(
        request,
        "entry",
        viewer,
        entry=job,
        status=status,
        notes=notes_on(status.run) if status.run else [],
        error_map="\n".join(line.plain for line in error_map_lines(kept.error_maps if kept else ())),
        log=kept.log if kept else "",
        source=site.source_of(job),
    )


@router.post("/entries/{id}/cancel")
def cancel(site: TheSite, person: FormSender, id: int) -> Response:
    site.cancel(person, id)
    return go_to(f"/entries/{id}")
