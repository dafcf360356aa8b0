"""The organiser's page, and its forms. A script may post them too, with a token in the header."""

import dataclasses
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import HTMLResponse, Response

from harness.common.text import printable
from harness.hosting.people import Person
from harness.hosting.refusal import Refusal
from harness.hosting.rules import Rules
from harness.server.access import TheHost, organiser, organisers_form
from harness.server.templating import go_to, page

router = APIRouter(prefix="/organiser", tags=["Organisers"], default_response_class=HTMLResponse)
_ONLY_ORGANISERS = [Depends(organisers_form)]
_MOST_LISTED = 30
_Text = Annotated[str, Form(max_length=200)]
_Count = Annotated[int | None, Form(ge=1, le=10**6)]


@router.get("")
def overview(request: Request, host: TheHost, person: Annotated[Person, Depends(organiser)]) -> Response:
    return page(
        request,
        "organiser",
        person,
        host=host,
        people=host.people.all(),
        waiting=host.queue.where("state = 'waiting' ORDER BY id LIMIT ?", _MOST_LISTED),
        failed=host.queue.where("state = 'failed' ORDER BY id DESC LIMIT ?", _MOST_LISTED),
        finished=host.queue.where("+state = 'done' ORDER BY id DESC LIMIT ?", _MOST_LISTED),
    )


async def _fields(request: Request) -> set[str]:
    given, known = {*await request.form()} - {"key"}, [field.name for field in dataclasses.fields(Rules)]
    if not given or given.difference(known):
        raise Refusal(f"send a form with some of these fields, and no others: {', '.join(known)}")
    return given


@router.post("/rules", dependencies=_ONLY_ORGANISERS)
def set_rules(
    host: TheHost,
    given: Annotated[set[str], Depends(_fields)],
    title: _Text = "",
    opens: _Text = "",
    deadline: _Text = "",
    freeze: _Text = "",
    most_waiting: _Count = None,
    most_an_hour: _Count = None,
    sources_public: Annotated[bool | None, Form()] = None,
) -> Response:
    """A field that is left out stays as it is. A time is in UTC unless it has a zone; empty clears it."""
    times = {"opens": opens, "deadline": deadline, "freeze": freeze}
    changes: dict[str, Any] = {name: _time(text, name) for name, text in times.items() if name in given}
    others = {"most_waiting": most_waiting, "most_an_hour": most_an_hour, "sources_public": sources_public}
    changes |= {name: value for name, value in others.items() if value is not None}
    if title.strip():
        changes["title"] = printable(title.strip())
    with host.database.transaction():
        dataclasses.replace(host.rules, **changes).write(host.database)
    return go_to("/organiser")


@router.post("/queue", dependencies=_ONLY_ORGANISERS)
def run_queue(host: TheHost, action: Annotated[Literal["pause", "resume", "finalise"], Form()]) -> Response:
    if action == "finalise":
        host.finals.begin()
    else:
        host.pause(action == "pause")
    return go_to("/organiser")


@router.post("/people", dependencies=_ONLY_ORGANISERS)
def decide_on_person(
    host: TheHost,
    name: _Text,
    action: Annotated[Literal["ban", "unban", "disqualify", "reinstate", "extend", "unextend"], Form()],
    reason: _Text = "",
    until: _Text = "",
) -> Response:
    """To ban or disqualify needs a reason. A team may be named, but not to be banned."""
    if action == "extend":
        if not (deadline := _time(until, "until")):
            raise Refusal("say until when")
        host.extend(name, deadline)
    elif action == "unextend":
        host.people.extend(name, None)
    elif action in ("ban", "unban"):
        host.people.ban(name, _required(reason) if action == "ban" else "")
    else:
        host.people.disqualify(name, _required(reason) if action == "disqualify" else "")
    return go_to("/organiser")


@router.post("/entry", dependencies=_ONLY_ORGANISERS)
def decide_on_entry(
    host: TheHost,
    id: Annotated[int, Form()],
    action: Annotated[Literal["disqualify", "reinstate", "retry"], Form()],
    reason: _Text = "",
) -> Response:
    if action == "retry":
        host.try_again(id)
    else:
        host.disqualify_entry(id, _required(reason) if action == "disqualify" else "")
    return go_to(f"/entries/{id}")


def _required(reason: str) -> str:
    if not reason.strip():
        raise Refusal("give a reason; it is shown to them")
    return printable(reason.strip())


def _time(text: str, name: str) -> datetime | None:
    if not text.strip():
        return None
    try:
        instant = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
    except ValueError:
        raise Refusal(f"`{name}` is not a time; write it as 2027-03-01T18:00+01:00") from None
    if not 1970 < instant.year < 9999:
        raise Refusal(f"`{name}` is out of range")
    return instant if instant.tzinfo else instant.replace(tzinfo=timezone.utc)
