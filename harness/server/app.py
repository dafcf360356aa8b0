"""Putting the routes together, and turning errors into answers."""

from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from importlib import resources
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from harness.common.errors import MachineError, UsageError
from harness.common.version import __version__
from harness.model.refusal import Refusal
from harness.server import (
    account_pages,
    api,
    board_pages,
    entry_pages,
    organiser_forms,
    organiser_pages,
    popcorn,
    remote_api,
)
from harness.server.access import signed_in
from harness.server.guard import Guard
from harness.server.site import Site
from harness.server.templating import page
from harness.views.page.render import asset


class Error(BaseModel):
    """Why a request was refused, and what to do."""

    detail: str


def make_app(site: Site, url: str) -> FastAPI:
    """`url` is the address that people use."""
    # FastAPI's own pages of docs load their scripts from elsewhere.
    app = FastAPI(
        title="kernelrank",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Error}},
    )
    app.state.site = site
    site.url = url
    app.add_middleware(Guard, url=url, answer=_answer)
    app.add_api_route("/static/{name}", _static, include_in_schema=False)
    # popcorn-cli's come last, since one of them fits any path of three parts.
    pages = account_pages, board_pages, entry_pages, organiser_pages, organiser_forms
    for module in (api, remote_api, *pages, popcorn):
        app.include_router(module.router)
    for kind in (UsageError, MachineError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer)
    return app


def _static(name: Literal["site.css", "site.js"]) -> Response:
    text = resources.files("harness.server").joinpath("static", name).read_text("utf-8")
    if name == "site.css":
        return Response(asset("page.css") + text, media_type="text/css")
    return Response(text, media_type="text/javascript")


def _answer(request: Request, error: Exception) -> Response:
    """A page for a browser, and `{"detail": ...}` for anything else."""
    code: int = HTTPStatus.BAD_REQUEST
    detail = str(error)
    headers: Mapping[str, str] | None = None
    if isinstance(error, Refusal):
        code = error.status
        headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else None
    elif isinstance(error, HTTPException):
        code = error.status_code
        detail = error.detail
        headers = error.headers
    elif isinstance(error, RequestValidationError):
        code = HTTPStatus.UNPROCESSABLE_ENTITY
        detail = "; ".join(f"`{it['loc'][-1]}`: {it['msg']}" for it in error.errors())
        if "Expected UploadFile" in detail:
            detail = "`file` must be a file; with curl, write -F file=@entry.py"
    elif not isinstance(error, UsageError):
        request.app.state.site.note(f"A request could not be served: {error}")
        code = HTTPStatus.SERVICE_UNAVAILABLE
        cause = str(error).replace(str(request.app.state.site.store.results), "results")
        detail = f"nothing was saved, since the server's disk is full or failing ({cause}). Tell an organiser"
    if "text/html" in request.headers.get("accept", ""):
        with suppress(MachineError):
            return page(request, "error", signed_in(request), code, detail=detail, status=code)
    return JSONResponse({"detail": detail}, code, headers)
