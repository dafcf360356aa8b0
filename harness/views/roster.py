"""The organiser's export: a line for everyone who was invited."""

import csv
import io
from collections.abc import Mapping, Sequence

from harness.hosting.people import Person
from harness.hosting.queue import Entry
from harness.ranking.best import BestBoard, Overall
from harness.views.export import text_cell

_OF_A_TASK = ("rank", "score_us", "entry", "attempts", "last_verdict")


def roster_csv(
    people: Sequence[Person],
    entries: Mapping[str, Sequence[Entry]],
    boards: Mapping[str, BestBoard],
    overall: Sequence[Overall],
) -> bytes:
    """`entries` are by author, newest first. A team's members have the same figures."""
    places = {place.author: place for place in overall}
    text = io.StringIO()
    writer = csv.writer(text)
    headings = ["name", "team", "email", "status", "reason", "rank", "points"]
    writer.writerow([*headings, *(text_cell(f"{task} {it}") for task in boards for it in _OF_A_TASK)])
    for person in people:
        place, own = places.get(person.author), entries[person.author]
        cells: list[object] = [person.name, person.team, person.email, _status(person, place, own)]
        cells += [_reason(person, own), place and place.rank, place.points if place else 0]
        for task, best in boards.items():
            row = best.by_author.get(person.author)
            tried = [entry for entry in own if (entry.task, entry.mode) == (task, "leaderboard")]
            cells += [row.rank, row.score_us, row.submission] if row else [None] * 3
            cells += [sum(entry.is_attempt for entry in tried), tried[0].outcome if tried else None]
        writer.writerow([text_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def _reason(person: Person, entries: Sequence[Entry]) -> str:
    reasons = [person.disqualified, person.banned and f"banned: {person.banned}"]
    reasons += [
        f"{entry.name} is disqualified: {entry.disqualified}" for entry in entries if entry.disqualified
    ]
    reasons += [
        f"{entry.name} was {entry.verdict} when judged again" for entry in entries if not entry.person
    ]
    return "; ".join(dict.fromkeys(filter(None, reasons)))


def _status(person: Person, place: Overall | None, entries: Sequence[Entry]) -> str:
    if person.is_organiser:
        return "organiser"
    if person.disqualified:
        return "disqualified"
    if place:
        return "ranked"
    return "not ranked" if entries else "never submitted"
