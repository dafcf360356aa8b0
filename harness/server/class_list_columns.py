"""Telling from a class list's headings which columns hold names, addresses and teams."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.common.errors import UsageError
from harness.common.text import searchable, some

# What each kind of column may be headed, without spaces or accents. Where several fit, the earliest is used.
_HEADINGS = {
    "name": (
        *(
            "fullname",
            "name",
            "names",
            "studentname",
            "yourname",
            "displayname",
            "sortablename",
            "membername",
        ),
        *("student", "students", "participant", "participants", "member", "teammember", "person", "author"),
    ),
    "first": (
        "firstname",
        "firstnames",
        "givenname",
        "givennames",
        "forename",
        "first",
        "vorname",
        "prenom",
        "nombre",
    ),
    "last": (
        "lastname",
        "surname",
        "familyname",
        "last",
        "lastnames",
        "nachname",
        "nom",
        "nomdefamille",
        "apellido",
        "apellidos",
    ),
    "email": ("email", "emailaddress", "mail", "studentemail", "memberemail", "emailadresse", "courriel"),
    "team": ("team", "teamname", "teamnumber", "teams", "groupname", "group", "groups", "groupnumber"),
}
_NAMES = ("name", "first", "last")
_PARTNER = re.compile(r"(partner|teammate)s?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+")
_MOST_COLUMNS = 1000
# What gradebooks put among the people.
NOBODY = re.compile(r"points possible|student, test|test student|(total|average|mean)\b.*", re.IGNORECASE)
_REMARK = re.compile(r"\([^\d()]*\)")


class _Heading(NamedTuple):
    """A heading that is understood."""

    kind: str
    member: int  # from 1, in a list with a row for each team
    preference: int


@dataclass(frozen=True)
class Member:
    """The indexes of the columns that describe one person of a row."""

    name: int | None = None
    first: int | None = None
    last: int | None = None
    email: int | None = None
    number: int = 1

    def name_in(self, cells: Sequence[str]) -> str:
        """The whole name. Beside a column of just one part of it, `name` may hold the other."""
        name, first, last = ("" if at is None else cells[at] for at in (self.name, self.first, self.last))
        if first and last:
            return f"{first} {last}"
        words = name.replace(",", " ").split()
        missing = ["" if set(part.split()) < set(words) else part for part in (first, last)]
        return f"{missing[0]} {name} {missing[1]}".strip()


@dataclass(frozen=True)
class Columns:
    """What each column of a list is for."""

    headings: Sequence[str]
    members: Sequence[Member]
    team: int | None = None
    others: Sequence[int] = ()
    has_headings: bool = True

    def details_in(self, cells: Sequence[str], member: Member) -> dict[str, str]:
        """A person's other cells. In a team's row, those that are numbered for another member are not."""
        others = {str(other.number) for other in self.members} - {str(member.number)}
        return {
            self.headings[at]: cells[at]
            for at in self.others
            if others.isdisjoint(re.findall("[0-9]+", self.headings[at]))
        }

    @property
    def description(self) -> str:
        if not self.has_headings:
            return "It has no headings, so each line was taken as one."
        uses: dict[str, list[int | None]] = {
            "Names are from": [
                at for member in self.members for at in (member.first, member.name, member.last)
            ],
            "addresses from": [member.email for member in self.members],
            "teams from": [self.team],
            "the export keeps": [*self.others],
        }
        quoted = {
            use: [repr(self.headings[at]) for at in used if at is not None] for use, used in uses.items()
        }
        return "; ".join(f"{use} {some(names)}" for use, names in quoted.items() if names) + "."


def heading_score(line: str) -> int:
    """How many headings a line has that are understood; 0 if none is of a name."""
    understood = [*filter(None, map(_understand, re.split("[,;\t|]", line)[:_MOST_COLUMNS]))]
    return len(understood) if any(heading.kind in _NAMES for heading in understood) else 0


def find_columns(rows: Sequence[Sequence[str]], file: Path) -> Columns:
    headings = rows[0] if rows else []
    if len(headings) > _MOST_COLUMNS:
        raise UsageError(f"{file} has over {_MOST_COLUMNS:,} columns")
    understood = {at: heading for at, heading in enumerate(map(_understand, headings)) if heading}
    if not understood and not any(any(row[1:]) for row in rows):
        return Columns(["name"], [Member(name=0)], has_headings=False)

    def values(at: int) -> list[str]:
        return [row[at] for row in rows[1:] if at < len(row) and row[at] and not NOBODY.fullmatch(row[0])]

    chosen: dict[int, dict[str, int]] = {}
    team = None
    for at, heading in sorted(understood.items(), key=lambda item: item[1].preference):
        holds_numbers = values(at) and not any(any(map(str.isalpha, value)) for value in values(at))
        if heading.kind == "team":
            team = at if team is None else team
        elif not (heading.kind in _NAMES and holds_numbers):
            chosen.setdefault(heading.member, {}).setdefault(heading.kind, at)
    numbered = {number: own for number, own in sorted(chosen.items()) if own.keys() & _NAMES}
    named = [*numbered.values()]
    if not named:
        raise UsageError(f"{file}: it needs a column headed `name`, or `first name` and `last name`")
    _require_distinct(headings, understood, len(named) > 1, file)
    used = {team, *(at for own in named for at in own.values())}
    others = [at for at, heading in enumerate(headings) if heading and at not in used]
    with_addresses = [at for at in others if values(at) and all(map(_ADDRESS.fullmatch, values(at)))]
    if len(named) == 1 and "email" not in named[0] and with_addresses:
        named[0]["email"] = with_addresses[0]
    return Columns(headings, [Member(**own, number=it) for it, own in numbered.items()], team, others)


def _require_distinct(
    headings: Sequence[str], understood: Mapping[int, _Heading], has_members: bool, file: Path
) -> None:
    """A heading that is repeated would lose a person, or give them another's cell."""
    counted = [it for at, it in enumerate(headings) if it and (has_members or at in understood)]
    for heading, count in Counter(counted).most_common(1):
        if count > 1:
            raise UsageError(
                f"{file}: {count} columns are headed {heading[:40]!r}; number them, as in `name 1`, `name 2`"
            )


def _understand(cell: str) -> _Heading | None:
    text = searchable(_REMARK.sub("", cell[:100]).replace("#", " number")).replace(" ", "")
    digits = re.findall("[0-9]+", text)
    member = int(digits[0]) if digits else 1
    if member > 9:  # such as a year in a title
        return None
    text, is_partner = _PARTNER.subn("", re.sub("[0-9]", "", text))
    if is_partner:
        member += 1
        text = text or "name"
    for kind, spellings in _HEADINGS.items():
        if text in spellings:
            return _Heading(kind, member, spellings.index(text))
    return None
