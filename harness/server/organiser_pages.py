"""The organiser's pages: how things stand, every entry, the rules, the people, and the copies."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, Response

from harness.model.task_rules import typed_thresholds
from harness.server.access import TheSite, organiser
from harness.server.accounts import Person
from harness.server.joining import join_link
from harness.server.listing import ROWS_A_PAGE, Listing, TheView, matching
from harness.server.outcomes import outcome_of
from harness.server.templating import page
from harness.service.uploads import unsettled_jobs
from harness.store.queue import FINALS, LOCAL, TENSORS

router = APIRouter(prefix="/organiser", tags=["Organisers"], default_response_class=HTMLResponse)
Organiser = Annotated[Person, Depends(organiser)]


@router.get("")
def overview(request: Request, site: TheSite, person: Organiser) -> Response:
    waiting = [job for job in site.queue.next_in_turn(ROWS_A_PAGE) if job.lane != TENSORS]
    unsettled = [job for job in unsettled_jobs(site.service) if job.lane != FINALS]
    return page(request, "organiser", person, finals=site.finals.state, waiting=waiting, unsettled=unsettled)


@router.get("/entries")
def entries(request: Request, site: TheSite, person: Organiser, view: TheView) -> Response:
    """Every upload, from the newest. It is found by its number, author, uploader, name, task or verdict."""
    sql = """SELECT id, author, person, name, task,
        CASE disqualified WHEN '' THEN ifnull(verdict, state) ELSE 'disqualified' END
        FROM jobs WHERE lane != ? AND method = '' ORDER BY id DESC"""
    rows = site.queue.database.query(sql, LOCAL)
    number = view.q.strip().removeprefix("#")
    numbered = [row for row in rows if str(row[0]) == number] if number.isdecimal() else []
    listing = Listing(numbered or matching(rows, view.q, lambda row: row[1:]), view)
    jobs = [*filter(None, (site.queue.get(row[0]) for row in listing.rows))]
    outcomes = {job.id: outcome_of(site, person, job) for job in jobs}
    return page(request, "organiser_entries", person, listing=listing, jobs=jobs, outcomes=outcomes)


@router.get("/rules")
def rules(request: Request, site: TheSite, person: Organiser, view: TheView) -> Response:
    tasks = matching([*site.competition.tasks.values()], view.q, lambda task: [task.name])
    return page(
        request, "organiser_rules", person, listing=Listing(tasks, view), typed_thresholds=typed_thresholds
    )


@router.get("/people")
def people(request: Request, site: TheSite, person: Organiser, view: TheView) -> Response:
    found = matching(
        site.accounts.all(), view.q, lambda it: (it.name, it.team, it.email, *it.details.values())
    )
    return page(
        request, "organiser_people", person, listing=Listing(found, view), link=join_link(site.accounts)
    )


@router.get("/person")
def one_person(request: Request, site: TheSite, person: Organiser, name: str) -> Response:
    subject = site.accounts.named(name)
    members = site.accounts.members().get(subject.team, [])
    return page(request, "organiser_person", person, subject=subject, members=members)


@router.get("/copies")
def copies(
    request: Request, site: TheSite, person: Organiser, view: TheView, a: int = 0, b: int = 0
) -> Response:
    """The groups of uploads that are alike; or with `a` and `b`, two uploads side by side."""
    if a and b:
        pair = [site.job(person, id) for id in (a, b)]
        return page(request, "organiser_pair", person, pair=[(job, site.source_of(job)) for job in pair])
    found = site.copies.find()
    return page(request, "organiser_copies", person, listing=Listing(found.groups, view), unread=found.unread)
