"""The organiser's export: a line for everyone who was invited."""

from collections.abc import Mapping, Sequence

from harness.model.rules import Rules
from harness.ranking.board import Board
from harness.server.accounts import Person
from harness.service.publisher import Standings
from harness.store.queue import Job
from harness.views.export import text_cell

_OF_A_PERSON = ("name", "team", "email", "status", "reason", "rank", "points")
_OF_A_TASK = ("rank", "score_us", "entry", "attempts", "last_verdict")


def roster_csv(
    people: Sequence[Person],
    jobs: Mapping[str, Sequence[Job]],
    standings: Standings,
    rules: Rules,
    doubts: str,
) -> bytes:
    """The export. `jobs` are by author, from the newest, and `doubts` say why it is provisional, if it is."""
    import pandas  # takes half a second, which starting a server is spared

    places = {place.author: place for place in standings.overall}
    lines = []
    for person in people:
        place = places.get(person.author)
        own = jobs[person.author]
        reasons = [*_reasons(person, own, rules), doubts and f"provisional: {doubts}"]
        status = _status(person, place is not None, own, rules)
        line: list[object] = [person.name, person.team, person.email, status]
        line.append("; ".join(dict.fromkeys(filter(None, reasons))))
        line += [place.rank, place.points] if place else [None, 0]
        for board in standings.boards.values():
            line += _cells_of_task(person.author, board, own)
        lines.append([text_cell(cell) if isinstance(cell, str) else cell for cell in line])
    columns = [*_OF_A_PERSON, *(text_cell(f"{task} {it}") for task in standings.boards for it in _OF_A_TASK)]
    text: str = pandas.DataFrame(lines, columns=columns, dtype=object).to_csv(
        index=False, lineterminator="\r\n"
    )
    return text.encode("utf-8-sig")  # without the mark, Excel garbles accents


def _cells_of_task(author: str, board: Board, jobs: Sequence[Job]) -> list[object]:
    row = board.by_author.get(author)
    tried = [job for job in jobs if (job.task, job.mode) == (board.task, "leaderboard")]
    on_board: list[object] = [row.rank, row.score_us, row.submission] if row else [None] * 3
    return [*on_board, sum(job.is_attempt for job in tried), tried[0].outcome if tried else None]


def _reasons(person: Person, jobs: Sequence[Job], rules: Rules) -> list[str]:
    reasons = [rules.disqualified.get(person.author, ""), person.banned and f"banned: {person.banned}"]
    for job in jobs:
        if job.disqualified:
            reasons.append(f"{job.name} is disqualified: {job.disqualified}")
        elif not job.person:
            reasons.append(f"{job.name} was {job.verdict} when judged again")
        elif job.error and job.mode == "leaderboard":
            reasons.append(f"{job.name} has no verdict, through no fault of its own")
    return reasons


def _status(person: Person, is_ranked: bool, jobs: Sequence[Job], rules: Rules) -> str:
    if person.is_organiser:
        return "organiser"
    if person.author in rules.disqualified:
        return "disqualified"
    if is_ranked:
        return "ranked"
    return "not ranked" if jobs else "never submitted"
