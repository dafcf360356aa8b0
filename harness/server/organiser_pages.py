"""The organiser's page, and its forms. A script may post them too, with a token in the header."""

from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import HTMLResponse, Response

from harness.common.text import printable
from harness.model.refusal import Refusal
from harness.server.access import FormSender, TheSite, organiser, organisers_form
from harness.server.accounts import Person
from harness.server.templating import go_to, page
from harness.service.uploads import unsettled_jobs
from harness.store.queue import FINALS, LOCAL

router = APIRouter(prefix="/organiser", tags=["Organisers"], default_response_class=HTMLResponse)
_ONLY_ORGANISERS = [Depends(organisers_form)]
_MOST_LISTED = 30
_EDITABLE = (
    "title",
    "opens",
    "deadline",
    "freeze",
    "most_waiting",
    "most_an_hour",
    "sources_public",
    "profiling",
)
_SHOWN = "shown_"
_Text = Annotated[str, Form(max_length=200)]
_Count = Annotated[int | None, Form(ge=1, le=10**6)]


@router.get("")
def overview(request: Request, site: TheSite, person: Annotated[Person, Depends(organiser)]) -> Response:
    return page(
        request,
        "organiser",
        person,
        finals=site.finals.state,
        people=site.accounts.all(),
        waiting=site.queue.where("state = 'waiting' AND lane != ? ORDER BY id LIMIT ?", LOCAL, _MOST_LISTED),
        unsettled=[job for job in unsettled_jobs(site.service) if job.lane != FINALS],
        finished=site.queue.where(
            "+state = 'done' AND lane != ? ORDER BY id DESC LIMIT ?", LOCAL, _MOST_LISTED
        ),
    )


async def _form(request: Request) -> dict[str, str]:
    """The fields of the form of rules, as text."""
    form = {name: value for name, value in (await request.form()).items() if isinstance(value, str)}
    given = {name for name in form if name != "key" and not name.startswith(_SHOWN)}
    if not given or given.difference(_EDITABLE):
        raise Refusal(f"send a form with some of these fields, and no others: {', '.join(_EDITABLE)}")
    return form


@router.post("/rules", dependencies=_ONLY_ORGANISERS)
def set_rules(
    site: TheSite,
    form: Annotated[dict[str, str], Depends(_form)],
    title: _Text = "",
    opens: _Text = "",
    deadline: _Text = "",
    freeze: _Text = "",
    most_waiting: _Count = None,
    most_an_hour: _Count = None,
    sources_public: Annotated[bool | None, Form()] = None,
    profiling: Annotated[Literal["none", "traces", "all"] | None, Form()] = None,
) -> Response:
    """A field that is left out stays as it is. A time is in UTC unless it has a zone; empty clears it.

    The page also sends what it showed, as `shown_NAME`. A field that was not edited stays as it is, too.
    """
    changes: dict[str, Any] = {}
    for name, text in {"opens": opens, "deadline": deadline, "freeze": freeze}.items():
        shown = form.get(_SHOWN + name)
        if name in form and (shown is None or _time(text, name) != _time(shown, name)):
            changes[name] = _time(text, name)
    others = {
        "title": printable(title.strip()) or None,
        "most_waiting": most_waiting,
        "most_an_hour": most_an_hour,
        "sources_public": sources_public,
        "profiling": profiling,
    }
    for name, value in others.items():
        if value is not None and form.get(name) != form.get(_SHOWN + name):
            changes[name] = value
    site.organising.change_rules(changes)
    return go_to("/organiser")


@router.post("/queue", dependencies=_ONLY_ORGANISERS)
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
    else:
        site.drainer.pause(action == "pause")
    return go_to("/organiser")


@router.post("/people", dependencies=_ONLY_ORGANISERS)
def decide_on_person(
    site: TheSite,
    name: _Text,
    action: Annotated[Literal["ban", "unban", "disqualify", "reinstate", "extend", "unextend"], Form()],
    reason: _Text = "",
    until: _Text = "",
) -> Response:
    """To ban or disqualify needs a reason. A team may be named, but not to be banned."""
    reason = _required(reason) if action in ("ban", "disqualify") else ""
    deadline = _time(until, "until") if action == "extend" else None
    if action == "extend" and deadline is None:
        raise Refusal("say until when")
    if action in ("ban", "unban"):
        site.accounts.ban(name, reason)
    elif action in ("extend", "unextend"):
        site.organising.extend(site.accounts.author_named(name), deadline)
    else:
        site.organising.disqualify_author(site.accounts.author_named(name), reason)
    return go_to("/organiser")


@router.post("/entry", dependencies=_ONLY_ORGANISERS)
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
