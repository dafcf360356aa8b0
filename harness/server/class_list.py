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
    """Read the people in a table with headings, or in a list with one name a line."""
    rows = _read_rows(text, file)
    headings = [_heading(cell) for cell in rows[0][1]] if rows else []
    columns = _columns(headings)
    if columns.keys() & _NAMES:
        rows = rows[1:]
    elif columns or any(any(row[1:]) for _, row in rows):
        raise UsageError(f"{file}: it needs a column headed `name`, or `first name` and `last name`")
    else:
        columns = {"name": 0}
        headings = ["name"]
    if not 0 < len(rows) <= MOST_PEOPLE:
        raise UsageError(f"{file} has {len(rows):,} people; a list has 1 to {MOST_PEOPLE:,}")
    people = []
    for line, row in rows:
        if any(row[len(headings) :]):
            raise UsageError(
                f"{file}, line {line}: it has more cells than headings; quote a name with a comma"
            )
        cells = dict.fromkeys(_HEADINGS, "")
        cells.update({key: row[at] for key, at in columns.items() if at < len(row)})
        name = _full_name(cells)
        if not name:
            raise UsageError(f"{file}, line {line}: it has no name")
        people.append(Invitation(name, cells["team"], cells["email"]))
    return people


def _read_rows(text: str, file: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not blank, from the headings on."""
    lines = text.split("\n")
    start = _start_of_table(lines)
    delimiter = max(",;\t", key=lines[start].count)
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


def _start_of_table(lines: list[str]) -> int:
    """The index of the headings' line. A title, or Excel's `sep=` line, may stand above it."""
    for at, line in enumerate(lines[:_MOST_TITLE_LINES]):
        if _heads_names(line):
            return at
    return 0


def _columns(headings: list[str]) -> dict[str, int]:
    """The index of each column that is known, by its key in `_HEADINGS`."""
    columns = {}
    for at, heading in enumerate(headings):
        for key, spellings in _HEADINGS.items():
            if heading in spellings:
                columns[key] = at
    return columns


def _full_name(cells: dict[str, str]) -> str:
    if cells["first"]:
        return f"{cells['first']} {cells['last']}".strip()
    return cells["name"] or cells["last"]


def _heading(cell: str) -> str:
    return re.sub("[^a-z]", "", cell.lower())


def _heads_names(line: str) -> bool:
    return any(_heading(cell) in _HEADINGS[key] for cell in re.split("[,;\t]", line) for key in _NAMES)
