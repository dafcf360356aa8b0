"""The organiser's export: a line for everyone who was invited."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness.hosting.people import Person
from harness.hosting.queue import Entry
from harness.ranking.best import BestBoard, Overall
from harness.views.export import text_cell

_OF_A_TASK = ("rank", "score_us", "entry", "attempts", "last_verdict")


def roster_csv(
    people: Sequence[Person],
    entries: Sequence[Entry],
    boards: Mapping[str, BestBoard],
    overall: Sequence[Overall],
) -> bytes:
    """`entries` are the uploads, oldest first. A team's members have the same figures."""
    places, sent = {place.author: place for place in overall}, defaultdict[str, list[Entry]](list)
    for entry in entries:
        sent[entry.author].append(entry)
    text = io.StringIO()
    writer = csv.writer(text)
    headings = ["name", "team", "email", "status", "reason", "rank", "points"]
    writer.writerow([*headings, *(text_cell(f"{task} {it}") for task in boards for it in _OF_A_TASK)])
    for person in people:
        place, own = places.get(person.author), sent[person.author]
        cells: list[object] = [person.name, person.team, person.email, _status(person, place, own)]
        cells += [person.disqualified or person.banned, place and place.rank, place.points if place else 0]
        for task, best in boards.items():
            row, tried = best.by_author.get(person.author), [entry for entry in own if entry.task == task]
            cells += [row.rank, row.score_us, row.submission] if row else [None] * 3
            cells += [len(tried), (tried[-1].verdict or tried[-1].state) if tried else None]
        writer.writerow([text_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def _status(person: Person, place: Overall | None, entries: Sequence[Entry]) -> str:
    if person.is_organiser:
        return "organiser"
    if person.disqualified:
        return "disqualified"
    if place:
        return "ranked"
    return "not ranked" if entries else "never submitted"
