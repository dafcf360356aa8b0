"""Who a request is from: by a token in a header, or in the cookie that signing in sets."""

import hmac
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Form, Request
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from harness.model.refusal import Refusal
from harness.server.accounts import Person
from harness.server.site import Site

COOKIE = "kernelrank"
UNKNOWN_TOKEN = "that token is not known here, or was replaced; ask an organiser for a new one"
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_PopcornId = Annotated[str | None, Depends(APIKeyHeader(name="X-Popcorn-Cli-Id", auto_error=False))]


def form_key(request: Request) -> str:
    """What a signed-in browser's forms must carry. Another site cannot work it out."""
    return key_of(request.cookies.get(COOKIE, ""))


def key_of(token: str) -> str:
    return hmac.new(token.encode(errors="replace"), b"form", "sha256").hexdigest()


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]


async def _viewer(request: Request, site: TheSite, bearer: _Bearer, popcorn_id: _PopcornId) -> Person | None:
    """Browsers send cookies unasked, so a cookie counts here only for reading."""
    token = bearer.credentials if bearer else popcorn_id
    if token:
        person = await run_in_threadpool(site.accounts.with_token, token)
        if person is None:
            raise Refusal(UNKNOWN_TOKEN, HTTPStatus.UNAUTHORIZED)
        return person
    if request.method == "GET" and COOKIE in request.cookies:
        return await run_in_threadpool(signed_in, request)
    return None


def signed_in(request: Request) -> Person | None:
    site: Site = request.app.state.site
    return site.accounts.with_token(request.cookies[COOKIE]) if COOKIE in request.cookies else None


Viewer = Annotated[Person | None, Depends(_viewer)]


async def _member(viewer: Viewer) -> Person:
    if viewer is None:
        raise Refusal("sign in, or send your token as `Authorization: Bearer TOKEN`", HTTPStatus.UNAUTHORIZED)
    return viewer


def _form_sender(request: Request, viewer: Viewer, key: Annotated[str, Form()] = "") -> Person:
    if viewer:
        return viewer
    person = signed_in(request)
    if person is None:
        raise Refusal("sign in first", HTTPStatus.UNAUTHORIZED)
    if not hmac.compare_digest(key.encode(errors="replace"), form_key(request).encode()):
        raise Refusal(
            "this form is not one of ours, or is out of date; reload the page", HTTPStatus.FORBIDDEN
        )
    return person


Member = Annotated[Person, Depends(_member)]
FormSender = Annotated[Person, Depends(_form_sender)]


async def organiser(person: Member) -> Person:
    if not person.is_organiser:
        raise Refusal("only an organiser may do that", HTTPStatus.FORBIDDEN)
    return person


async def organisers_form(person: FormSender) -> Person:
    return await organiser(person)
