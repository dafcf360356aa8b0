"""Reading a list of people, as a spreadsheet or a course's website saves it."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import plural, some
from harness.server.accounts import Invitation, folded
from harness.server.class_list_columns import NOBODY, Columns, find_columns, heading_score

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers"}
MOST_PEOPLE = 10_000
_MOST_BYTES = 1 << 20
_MOST_TITLE_LINES = 10
# A larger "group" is likelier to be a class's section than people who submit together.
_LARGEST_GROUP = 8
_NO_TEAM = re.compile(
    r"[-\u2010-\u2015_./?*\s]*|#?n[./]?a\.?|none|null|tbd|solo|alone|individual"
    r"|no (team|group)s?|default group|not in a (team|group)|not assigned|unassigned",
    re.IGNORECASE,
)
_MENTIONS_TEAM = re.compile("team|group|gruppe", re.IGNORECASE)


@dataclass
class ClassList:
    """The people of a list, and what the organiser should know of how it was read."""

    people: list[Invitation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_class_file(file: Path, encoding: str | None) -> ClassList:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file}: the file cannot be read: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise UsageError(f"{file}: the file is over the limit of 1 MB")
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{file}: it is a spreadsheet, and not text; save it as CSV")
    try:
        text = content.decode(encoding or json.detect_encoding(content))
        text.encode()
    except LookupError:
        raise UsageError(f"--encoding {encoding}: there is no such encoding") from None
    except UnicodeError:
        raise UsageError(
            f"{file}: it is not in {encoding or 'UTF-8'}, so its accents could be garbled. "
            "Save it as `CSV UTF-8`, or name its encoding: --encoding cp1252 for Western Europe, "
            "cp1250 for Central Europe"
        ) from None
    return read_class_list(text, file)


def read_class_list(text: str, file: Path) -> ClassList:
    """Read the people in a table with headings, or in a list with one name a line."""
    rows = _read_rows(text, file)
    # Canvas has a row with no name between its headings and "Points Possible".
    if len(rows) > 2 and not rows[1][1][0] and NOBODY.fullmatch(rows[2][1][0]):
        del rows[1]
    columns = find_columns([cells for _, cells in rows], file)
    found = ClassList()
    left_out = []
    for line, cells in rows[1:] if columns.has_headings else rows:
        if columns.has_headings and cells == rows[0][1]:  # as on each page of a printout
            continue
        for person in _people_in(cells, columns, f"{file}, line {line}"):
            if NOBODY.fullmatch(person.name) and not person.email:
                left_out.append(repr(person.name))
            else:
                found.people.append(person)
    if not 0 < len(found.people) <= MOST_PEOPLE:
        raise UsageError(f"{file} has {len(found.people):,} people; a list has 1 to {MOST_PEOPLE:,}")
    _require_small_groups(found.people, columns, file)
    found.notes.append(f"{file} has {plural(len(found.people), 'name')}. {columns.description}")
    found.notes += _notes_on_teams(found.people, columns)
    if left_out:
        found.notes.append(f"Left out, as no people: {some(left_out)}.")
    return found


def _team_sizes(people: list[Invitation]) -> Counter[str]:
    """How many are in each team, by its first spelling. Case does not tell teams apart."""
    spellings: dict[str, str] = {}
    return Counter(spellings.setdefault(folded(it.team), it.team) for it in people if it.team)


def _notes_on_teams(people: list[Invitation], columns: Columns) -> list[str]:
    sizes = _team_sizes(people)
    if sizes:
        [(largest, size)] = sizes.most_common(1)
        return [f"It has {plural(len(sizes), 'team')}; the largest is {largest[:40]!r}, with {size}."]
    unused = [columns.headings[at] for at in columns.others if _MENTIONS_TEAM.search(columns.headings[at])]
    return [
        f"Nobody is in a team. If {heading[:40]!r} names teams, head it `team`." for heading in unused[:1]
    ]


def _people_in(cells: list[str], columns: Columns, where: str) -> list[Invitation]:
    if any(cells[len(columns.headings) :]):
        raise UsageError(f"{where}: it has more cells than headings; quote a name with a comma")
    cells = cells + [""] * len(columns.headings)
    team = "" if columns.team is None else cells[columns.team]
    team = "" if _NO_TEAM.fullmatch(team) else team
    people: list[Invitation] = []
    for member in columns.members:
        name = member.name_in(cells)
        email = "" if member.email is None or _NO_TEAM.fullmatch(cells[member.email]) else cells[member.email]
        if people and not email and _NO_TEAM.fullmatch(name):  # a team with fewer members than columns
            continue
        if not name:
            raise UsageError(f"{where}: it has no name")
        if not any(map(str.isalpha, name)):
            cure = "If the names are in another column, head that one `name`"
            raise UsageError(f"{where}: {name[:40]!r} is no name, since it has no letter. {cure}")
        if NOBODY.fullmatch(name) and "@" not in email:
            email = ""
        if "@" in team or (email and "@" not in email):
            problem = (
                f"{email[:40]!r} is no email address" if "@" not in email else f"{team[:40]!r} is no team"
            )
            raise UsageError(f"{where}: {problem}. If a name has a comma, put it in quotes")
        people.append(Invitation(name, team, email, details=columns.details_in(cells, member)))
    if len(people) > 1 and not team:
        raise UsageError(f"{where}: it has several people and no team; name theirs in a column headed `team`")
    return people


def _require_small_groups(people: list[Invitation], columns: Columns, file: Path) -> None:
    if columns.team is None or "team" in columns.headings[columns.team].lower():
        return
    for group, size in _team_sizes(people).most_common(1):
        if size > _LARGEST_GROUP:
            raise UsageError(
                f"{file}: {size} people are in the group {group[:40]!r}. If they submit together, head that "
                "column `team`; if not, head it `section`"
            )


def _read_rows(text: str, file: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not blank, from the headings on."""
    if re.search("[\0-\x08]", text):
        raise UsageError(f"{file}: it is not text; save it as CSV")
    lines = re.split(r"\r\n?|\n", text)
    # A title, or Excel's `sep=` line, may stand above the headings.
    start = max(range(len(lines[:_MOST_TITLE_LINES])), key=lambda at: heading_score(lines[at]))
    delimiter = max(",;\t|", key=lines[start].count)
    table = io.StringIO("\n" * start + "\n".join(lines[start:]))  # blank lines keep the line numbers
    reader = csv.reader(table, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise UsageError(f"{file}, line {reader.line_num}: {error}") from None
    return rows
