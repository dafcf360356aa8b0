"""Signing in and out, and joining."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, Response

from harness.model.refusal import Refusal
from harness.server import joining
from harness.server.access import COOKIE, UNKNOWN_TOKEN, FormSender, TheSite, Viewer, key_of
from harness.server.templating import go_to, page

router = APIRouter(tags=["Site"], default_response_class=HTMLResponse)
_SIGNED_IN_S = 180 * 86400
_Text = Annotated[str, Form(max_length=200)]


@router.get("/sign-in")
def sign_in_page(request: Request, viewer: Viewer) -> Response:
    """A sign-in link has the token after a `#`, so that it reaches no log. The page's script posts it."""
    return page(request, "sign_in", viewer)


@router.post("/sign-in")
def sign_in(request: Request, site: TheSite, token: Annotated[str, Form()]) -> Response:
    token = token.rpartition("#")[2].strip()  # the whole link will do
    if not site.accounts.with_token(token):
        raise Refusal(UNKNOWN_TOKEN, HTTPStatus.UNAUTHORIZED)
    return _signing_in(request, go_to("/"), token)


@router.post("/sign-out")
def sign_out(person: FormSender) -> Response:
    response = go_to("/")
    response.delete_cookie(COOKIE)
    return response


@router.get("/join/{code}")
def join_page(request: Request, site: TheSite, viewer: Viewer, code: str) -> Response:
    joining.require_room(site.accounts, code)
    return page(request, "join", viewer, token="")


@router.post("/join/{code}")
def join(request: Request, site: TheSite, code: str, name: _Text, email: _Text = "") -> Response:
    """Become a competitor. The answer shows your sign-in link, once."""
    token = joining.join(site.accounts, code, name, email)
    welcome = page(request, "join", site.accounts.with_token(token), token=token, form_key=key_of(token))
    return _signing_in(request, welcome, token)


def _signing_in(request: Request, response: Response, token: str) -> Response:
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, token, _SIGNED_IN_S, secure=secure, httponly=True, samesite="lax")
    return response
