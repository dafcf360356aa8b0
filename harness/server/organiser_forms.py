"""The organiser's forms. A script may post them too, with a token in the header."""

from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import HTMLResponse, Response
from pydantic import Field, TypeAdapter, ValidationError

from harness.common.text import printable, some
from harness.model.refusal import Refusal
from harness.model.task_rules import read_thresholds
from harness.server import joining
from harness.server.access import FormSender, TheSite, organisers_form
from harness.server.class_list import MOST_PEOPLE
from harness.server.templating import go_to

router = APIRouter(
    prefix="/organiser",
    tags=["Organisers"],
    default_response_class=HTMLResponse,
    dependencies=[Depends(organisers_form)],
)
_SHOWN = "shown_"
_LONGEST_FIELD = 1000
_Text = Annotated[str, Form(max_length=200)]
# Reads a field's text, given the field's name for a refusal.
_Reader = Callable[[str, str], Any]


def _time(text: str, name: str) -> datetime | None:
    if not text.strip():
        return None
    try:
        instant = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
    except ValueError:
        raise Refusal(f"`{name}` is not a time; write it as 2027-03-01T18:00+01:00") from None
    if not 1970 < instant.year < 9000:
        raise Refusal(f"`{name}` is out of range")
    if instant.utcoffset() and instant.strftime("%z")[5:]:
        raise Refusal(f"`{name}` has seconds in its zone; write it as 2027-03-01T18:00+01:00")
    return instant if instant.tzinfo else instant.replace(tzinfo=timezone.utc)


def _as(kind: Any, if_empty: object = None) -> _Reader:
    """A reader of one type. Where `if_empty` is None, an empty field changes nothing."""
    adapter = TypeAdapter(kind)

    def read(text: str, name: str) -> Any:
        try:
            return adapter.validate_python(printable(text.strip())) if text.strip() else if_empty
        except ValidationError as error:
            raise Refusal(f"`{name}`: {error.errors()[0]['msg']}") from None

    return read


_count = _as(Annotated[int, Field(ge=1, le=10**6)])
_percent = _as(Annotated[float, Field(ge=0, le=100)], 0.0)
_RULES: dict[str, _Reader] = {
    "title": _as(Annotated[str, Field(max_length=200)]),
    "opens": _time,
    "deadline": _time,
    "freeze": _time,
    "most_waiting": _count,
    "most_an_hour": _count,
    "sources_public": _as(bool),
    "profiling": _as(Literal["none", "traces", "all"]),
}
_TASK_RULES: dict[str, _Reader] = {
    "opens": _time,
    "deadline": _time,
    "late_hours": _as(Annotated[float, Field(ge=0, le=10_000)], 0.0),
    "late_percent": _percent,
    "thresholds": lambda text, name: read_thresholds(text),
    "own_percent": _percent,
}


async def _fields(request: Request) -> dict[str, str]:
    form = {name: value for name, value in (await request.form()).items() if isinstance(value, str)}
    if any(len(value) > _LONGEST_FIELD for value in form.values()):
        raise Refusal(f"a field has at most {_LONGEST_FIELD:,} characters")
    return form


_Fields = Annotated[dict[str, str], Depends(_fields)]


def _changes(form: Mapping[str, str], readers: Mapping[str, _Reader]) -> dict[str, Any]:
    """The values of the fields that were sent, but for those that are as the page showed them."""
    given = [name for name in form if name != "key" and not name.startswith(_SHOWN)]
    if not given or set(given) - readers.keys():
        raise Refusal(f"send a form with some of these fields, and no others: {', '.join(readers)}")
    changes = {}
    for name in given:
        read = readers[name]
        value = read(form[name], name)
        is_as_shown = _SHOWN + name in form and value == read(form[_SHOWN + name], name)
        if not is_as_shown and (value is not None or read is _time):
            changes[name] = value
    return changes


@router.post("/rules")
def set_rules(site: TheSite, person: FormSender, form: _Fields) -> Response:
    """Change any of `title`, `opens`, `deadline`, `freeze`, `most_waiting`, `most_an_hour`,
    `sources_public` and `profiling`.

    A field that is left out stays as it is. A time is in UTC unless it has a zone; empty clears it.
    The page also sends what it showed, as `shown_NAME`. A field that was not edited stays as it is, too.
    """
    changes = _changes(form, _RULES)
    site.organising.change_rules(changes)
    site.tell(person, "Saved the competition's rules." if changes else "Nothing was changed.")
    return go_to("/organiser/rules")


@router.post("/task")
def set_task_rules(site: TheSite, person: FormSender, form: _Fields) -> Response:
    """Change a `task`'s `opens`, `deadline`, `late_hours`, `late_percent`, `thresholds` or `own_percent`."""
    task = site.task(person, form.pop("task", "")).name
    changes = _changes(form, _TASK_RULES)
    if "own_percent" in changes:
        changes["min_own_share"] = changes.pop("own_percent") / 100
    site.organising.change_task_rules(task, changes)
    site.tell(person, f"Saved the rules of {task}." if changes else "Nothing was changed.")
    return go_to("/organiser/rules")


@router.post("/queue")
def run_queue(
    site: TheSite,
    person: FormSender,
    action: Annotated[Literal["pause", "resume", "finalise", "rejudge"], Form()],
    task: _Text = "",
) -> Response:
    """`rejudge` has every upload for a task judged again."""
    if action == "finalise":
        site.finals.begin()
    elif action == "rejudge":
        site.organising.judge_task_again(site.task(person, task).name)
        site.tell(person, f"Every entry for {task} is to be judged again.")
    else:
        site.drainer.pause(action == "pause")
    return go_to("/organiser")


@router.post("/people")
def decide_on_person(
    site: TheSite,
    person: FormSender,
    name: _Text,
    action: Annotated[Literal["ban", "unban", "disqualify", "reinstate", "extend", "unextend"], Form()],
    reason: _Text = "",
    until: _Text = "",
    task: _Text = "",
) -> Response:
    """To ban or disqualify needs a reason. An extension is for `task`, or else for all tasks.

    All but a ban hold for a person's whole team, and a team may be named for those.
    """
    reason = _required(reason) if action in ("ban", "disqualify") else ""
    deadline = _time(until, "until") if action == "extend" else None
    if action == "extend" and deadline is None:
        raise Refusal("say until when")
    author = site.accounts.author_named(name)
    members = site.accounts.members().get(author, [])
    whom = f"the whole team {author} ({some(members)})" if members else author
    if action in ("ban", "unban"):
        site.accounts.ban(name, reason)
        whom = site.accounts.named(name).name
    elif action in ("extend", "unextend"):
        site.organising.extend(author, deadline, task and site.task(person, task).name)
    else:
        site.organising.disqualify_author(author, reason)
    done = {
        "ban": "Banned",
        "unban": "Lifted the ban on",
        "disqualify": "Disqualified",
        "reinstate": "Reinstated",
        "extend": f"Extended {task or 'every task'} for",
        "unextend": "Took back the extension of",
    }
    site.tell(person, f"{done[action]} {whom}.")
    shown = name if not members or name in members else members[0]
    return go_to(f"/organiser/person?{urlencode({'name': shown})}")


@router.post("/entry")
def decide_on_entry(
    site: TheSite,
    person: FormSender,
    id: Annotated[int, Form()],
    action: Annotated[Literal["disqualify", "reinstate", "retry"], Form()],
    reason: _Text = "",
) -> Response:
    """`retry` has any entry that has ended judged again, with its time of submission."""
    job = site.job(person, id)
    if action == "retry":
        site.organising.judge_again(job)
    else:
        site.organising.disqualify_version(job, _required(reason) if action == "disqualify" else "")
    return go_to(f"/entries/{id}")


@router.post("/join")
def decide_on_join_link(
    site: TheSite,
    person: FormSender,
    action: Annotated[Literal["open", "close"], Form()],
    most: Annotated[int, Form(ge=1, le=MOST_PEOPLE)] = 100,
) -> Response:
    """Open the join link for `most` people in all, or close it. One that is opened again is a new link."""
    if action == "open":
        joining.open_join_link(site.accounts, most)
        site.tell(person, f"The join link is open, for {most:,} people in all.")
    else:
        joining.close_join_link(site.accounts)
        site.tell(person, "The join link is closed. Those who have joined stay.")
    return go_to("/organiser/people")


def _required(reason: str) -> str:
    if not reason.strip():
        raise Refusal("give a reason; it is shown to them")
    return printable(reason.strip())
