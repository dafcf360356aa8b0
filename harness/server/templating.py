"""Rendering the site's pages."""

import functools
import re
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup

from harness.common import clock
from harness.ranking.points import shown_points
from harness.server.access import form_key
from harness.server.accounts import Person
from harness.views.page.render import make_environment, whole

_TEMPLATES = jinja2.PackageLoader("harness.server")
# Those of the report's templates that the site's use.
_SHARED_TEMPLATES = ("head.html", "plots.html", "standings.html")
# A time as `clock.label` writes it.
_LABELLED_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?) UTC([+-]\d\d:\d\d)?")


def page(
    request: Request, name: str, viewer: Person | None, code: int = 200, /, **values: Any
) -> HTMLResponse:
    site = request.app.state.site
    is_refresh = "x-refresh" in request.headers  # which the page's script sends
    common = {
        "viewer": viewer,
        "site": site,
        "rules": site.rules,
        "form_key": form_key(request),
        "here": request.url.path,
        "is_live": request.method == "GET",
        "is_refresh": is_refresh,
        "notice": "" if is_refresh or viewer is None else site.take_notice(viewer),
    }
    return HTMLResponse(part(name, **common | values), code)


def part(name: str, /, **values: Any) -> Markup:
    return Markup(_environment().get_template(f"{name}.html").render(values))


def go_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def compile_templates() -> None:
    """Compile ahead what the first requests would otherwise each compile, all at once."""
    for name in (*_TEMPLATES.list_templates(), *_SHARED_TEMPLATES):
        _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = make_environment(_TEMPLATES)
    environment.filters.update(when=_when, utc=_utc, with_times=_with_times, points=shown_points)
    return environment


def _utc(instant: datetime | None) -> str:
    """A time in UTC, written as a form's field for a time takes it."""
    if not instant:
        return ""
    return instant.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec="seconds")


def _when(instant: datetime | str) -> Markup:
    """A time in UTC, which the page's script turns into the reader's own zone."""
    text = _utc(clock.read(instant) if isinstance(instant, str) else instant)
    return Markup('<time datetime="{}Z">{} UTC</time>').format(text, text.replace("T", " "))


def _with_times(message: str) -> Markup:
    """Escape a message of ours, and have its times shown in the reader's zone like all others."""

    def marked(found: re.Match[str]) -> str:
        try:
            return _when(found[1] + (found[2] or "+00:00"))
        except (ValueError, OverflowError):  # a name in the message only looks like a time
            return found[0]

    return Markup(_LABELLED_TIME.sub(marked, whole(message)))
