"""Reading a list of people, as a spreadsheet or a course's website saves it."""

import csv
import io
import re
from pathlib import Path

from harness.common.errors import UsageError
from harness.server.accounts import Invitation

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers"}
MOST_PEOPLE = 10_000
_MOST_TITLE_LINES = 10
_NAMES = {"name", "first", "last"}
# What each column may be headed, in lower case and with letters alone.
_HEADINGS = {
    "name": ("name", "names", "fullname", "student", "students", "studentname", "author"),
    "first": ("firstname", "givenname", "forename", "first"),
    "last": ("lastname", "surname", "familyname", "last"),
    "team": ("team", "teamname"),
    "email": ("email", "emailaddress", "mail"),
}


def read_class_list(text: str, file: Path) -> list[Invitation]:
    """The people in a table with headings, or in a list with one name a line."""
    lines = text.split("\n")
    # A title may stand above the headings, or Excel's line that names the separator.
    start = next((at for at, line in enumerate(lines[:_MOST_TITLE_LINES]) if _heads_names(line)), 0)
    delimiter = max(",;\t", key=lines[start].count)
    table = io.StringIO("\n" * start + "\n".join(lines[start:]))
    reader = csv.reader(table, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{file}, line {reader.line_num}: {error}") from None
    headings = [_heading(cell) for _, row in rows[:1] for cell in row]
    columns = {key: at for at, it in enumerate(headings) for key in _HEADINGS if it in _HEADINGS[key]}
    if columns.keys() & _NAMES:
        rows = rows[1:]
    elif columns or any(any(row[1:]) for _, row in rows):
        raise UsageError(f"{file}: it needs a column headed `name`, or `first name` and `last name`")
    else:
        columns, headings = {"name": 0}, ["name"]
    if not 0 < len(rows) <= MOST_PEOPLE:
        raise UsageError(f"{file} has {len(rows):,} people; a list has 1 to {MOST_PEOPLE:,}")
    people = []
    for line, row in rows:
        cells = dict.fromkeys(_HEADINGS, "") | {key: row[at] for key, at in columns.items() if at < len(row)}
        if any(row[len(headings) :]):
            raise UsageError(
                f"{file}, line {line}: it has more cells than headings; quote a name with a comma"
            )
        both = f"{cells['first']} {cells['last']}".strip()
        if not (name := (both if cells["first"] else cells["name"]) or both):
            raise UsageError(f"{file}, line {line}: it has no name")
        people.append(Invitation(name, cells["team"], cells["email"]))
    return people


def _heading(cell: str) -> str:
    return re.sub("[^a-z]", "", cell.lower())


def _heads_names(line: str) -> bool:
    return any(_heading(cell) in _HEADINGS[key] for cell in re.split("[,;\t]", line) for key in _NAMES)
