"""Who may submit, in which team, and with which token."""

import hashlib
import secrets
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from harness.common import clock
from harness.common.text import printable
from harness.hosting.database import Database
from harness.hosting.refusal import Refusal

LONGEST_NAME = 100
_PEOPLE = """
SELECT people.name, team, email, is_organiser, banned, token_hash IS NOT NULL, deadline, disqualified
FROM people JOIN authors ON authors.name = CASE team WHEN '' THEN people.name ELSE team END
"""


@dataclass(frozen=True)
class Invitation:
    """Someone to invite. An empty team or address leaves that of a known person as it is."""

    name: str
    team: str = ""
    email: str = ""
    is_organiser: bool = False


@dataclass(frozen=True)
class Person:
    """Someone who was invited. The last two fields are shared by a team."""

    name: str
    team: str
    email: str
    is_organiser: bool
    banned: str  # why they may not submit; empty if they may
    has_token: bool
    extension: datetime | None  # their own deadline
    disqualified: str  # why they are on no board; empty if they are

    @property
    def author(self) -> str:
        """The name under which their entries are recorded."""
        return self.team or self.name


class People:
    """The accounts. Only a hash of each token is kept; a token is too long to be guessed from that."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Person]:
        return self._where("1 ORDER BY folded")

    def with_token(self, token: str) -> Person | None:
        return next(iter(self._where("token_hash = ?", _hash(token))), None)

    def named(self, name: str) -> Person:
        for person in self._where("folded = ?", _folded(name)):
            return person
        raise Refusal(f"nobody called {printable(name)[:LONGEST_NAME]} was invited", HTTPStatus.NOT_FOUND)

    def invite(self, invitations: Sequence[Invitation], replace: bool = False) -> list[tuple[Person, str]]:
        """Invite all or none, and give each one's token: empty for someone who keeps the one they have."""
        seen: set[str] = set()
        for name in (invitation.name for invitation in invitations):
            if _folded(name) in seen:
                raise Refusal(f"{_clean(name)} is named twice; if they are two people, add an initial to one")
            seen.add(_folded(name))
        with self._database.transaction():
            tokens = [self._invite(invitation, replace) for invitation in invitations]
            self._require_sound_teams()
            return [(self.named(it.name), token) for it, token in zip(invitations, tokens, strict=True)]

    def revoke(self, names: Sequence[str]) -> list[Person]:
        with self._database.transaction():
            for name in names:
                self._set(self.named(name), "token_hash", None)
            return [*map(self.named, names)]

    def remove(self, names: Sequence[str]) -> list[Person]:
        """Undo invitations that were a mistake."""
        with self._database.transaction():
            for person in (removed := [*map(self.named, names)]):
                if self._has_submitted(person):
                    raise Refusal(f"{person.name} has submitted, and so stays on the list; use --revoke")
                self._database.query("DELETE FROM people WHERE folded = ?", _folded(person.name))
        return removed

    def ban(self, name: str, reason: str) -> None:
        """Refuse a person's further entries. An empty reason lifts the ban, and likewise below."""
        self._set(self.named(name), "banned", reason)

    def disqualify(self, name: str, reason: str) -> None:
        """Take a person, or their team, off every board."""
        author = self._author(name)
        self._database.query("UPDATE authors SET disqualified = ? WHERE name = ?", reason, author)

    def extend(self, name: str, deadline: datetime | None) -> None:
        """Give a person, or their team, a deadline of their own."""
        text, author = deadline and deadline.isoformat(), self._author(name)
        self._database.query("UPDATE authors SET deadline = ? WHERE name = ?", text, author)

    def _invite(self, invitation: Invitation, replace: bool) -> str:
        name, team = _clean(invitation.name), invitation.team.strip() and _clean(invitation.team)
        # A team keeps the spelling that it first had.
        teams = (known for (known,) in self._database.query("SELECT DISTINCT team FROM people"))
        team = next((known for known in teams if _folded(known) == _folded(team)), team)
        if is_new := not (replace or self._where("folded = ?", _folded(name))):
            sql = "INSERT INTO people (folded, name, team, email, is_organiser) VALUES (?, ?, ?, '', 0)"
            self._database.query(sql, _folded(name), name, team)
        self._database.query("INSERT OR IGNORE INTO authors (name) VALUES (?)", team or name)
        person = self.named(name)
        if team not in ("", person.team):
            if self._has_submitted(person):
                raise Refusal(f"{person.name} has submitted as {person.author}, so cannot move to {team}")
            self._set(person, "team", team)
        email = printable(invitation.email.strip())
        if email and person.email.casefold() not in ("", email.casefold()) and not replace:
            cure = "if this is someone else, add an initial; if not, use --replace"
            raise Refusal(f"{name} was invited as {person.email}, not {email}; {cure}")
        self._set(person, "email", email or person.email)
        self._set(person, "is_organiser", invitation.is_organiser or person.is_organiser)
        if not (is_new or replace):
            return ""
        token = f"kr_{secrets.token_hex(20)}"
        self._set(person, "token_hash", _hash(token))
        return token

    def _require_sound_teams(self) -> None:
        everyone = self.all()
        teams = {_folded(person.team) for person in everyone}
        for person in everyone:
            if person.team and person.is_organiser:
                raise Refusal(f"{person.name} would be an organiser in the team {person.team}; choose one")
            if not person.team and _folded(person.name) in teams:
                raise Refusal(f"{person.name} would be both a team and someone outside it; rename one")

    def _author(self, name: str) -> str:
        """The author that a person's name or a team's stands for."""
        for member in self._where("team = ?", _tidy(name)) if name.strip() else ():
            return member.team
        return self.named(name).author

    def _has_submitted(self, person: Person) -> bool:
        return bool(self._database.query("SELECT 1 FROM entries WHERE person = ? LIMIT 1", person.name))

    def _set(self, person: Person, column: str, value: object) -> None:
        self._database.query(f"UPDATE people SET {column} = ? WHERE folded = ?", value, _folded(person.name))

    def _where(self, condition: str, *parameters: object) -> list[Person]:
        rows = self._database.query(f"{_PEOPLE} WHERE {condition}", *parameters)
        return [
            Person(name, team, email, bool(organiser), banned, bool(token), until and clock.read(until), out)
            for name, team, email, organiser, banned, token, until, out in rows
        ]


def _tidy(name: str) -> str:
    return printable(unicodedata.normalize("NFC", " ".join(name.split())))


def _clean(name: str) -> str:
    if not 0 < len(tidy := _tidy(name)) <= LONGEST_NAME:
        raise Refusal(f"a name has 1 to {LONGEST_NAME} characters, and {tidy[:40]!r} has {len(tidy)}")
    return tidy


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).casefold()


def _hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
