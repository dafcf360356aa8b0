"""Rendering the site's pages."""

import functools
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup

from harness.common import clock
from harness.common.text import printable, shorten
from harness.server.access import form_key
from harness.server.accounts import Person
from harness.views.page.render import make_environment

_LONGEST_BLOCK = 100_000


def page(
    request: Request, name: str, viewer: Person | None, code: int = 200, /, **values: Any
) -> HTMLResponse:
    site = request.app.state.site
    common = {"viewer": viewer, "site": site, "rules": site.rules, "url": site.url}
    return HTMLResponse(
        part(name, **common, form_key=form_key(request), here=request.url.path, **values), code
    )


def part(name: str, /, **values: Any) -> Markup:
    return Markup(_environment().get_template(f"{name}.html").render(values))


def go_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = make_environment(jinja2.PackageLoader("harness.server"))
    environment.filters.update(whole=_whole, when=_when, utc=_utc)
    return environment


def _whole(text: str) -> Markup:
    """Escape a text of many lines, such as a log. Other values are cut to the length of a name."""
    return Markup.escape(printable(shorten(text, _LONGEST_BLOCK), keep="\n\t"))


def _utc(instant: datetime | None) -> str:
    """A time in UTC, written as a form's field for a time takes it."""
    if not instant:
        return ""
    return instant.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec="seconds")


def _when(instant: datetime | str) -> Markup:
    """A time in UTC, which the page's script turns into the reader's own zone."""
    text = _utc(clock.read(instant) if isinstance(instant, str) else instant)
    return Markup('<time datetime="{}Z">{} UTC</time>').format(text, text.replace("T", " "))
