"""Who may submit, in which team, and with which token: `results/server/server.sqlite`."""

import dataclasses
import hashlib
import json
import secrets
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from harness.common.text import printable
from harness.model.refusal import Refusal
from harness.model.rules import Rules
from harness.store import backup
from harness.store.database import Database, Schema, require_intact
from harness.store.queue import Queue
from harness.store.shared_runs import keep_private
from harness.store.store import Store

LONGEST_NAME = 100
NOW_SERVED = (
    "These results are now a served competition's: its rules rank every board, and git ignores them. "
    "To keep your own apart, use --out DIR, or RESULTS=DIR with make."
)
_SCHEMA = Schema(
    2,
    """
    CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS people (
        folded PRIMARY KEY, name, team, email, is_organiser, banned DEFAULT '', token_hash UNIQUE,
        details DEFAULT '{}'
    );
    """,
)


@dataclass(frozen=True)
class Invitation:
    """Someone to invite. What is empty or None here stays as it is for a known person."""

    name: str
    team: str = ""
    email: str = ""
    is_organiser: bool | None = None
    leaves_team: bool = False
    details: Mapping[str, str] = dataclasses.field(default_factory=dict)  # a class list's other columns


@dataclass(frozen=True)
class Person:
    """Someone who was invited."""

    name: str
    team: str
    email: str
    is_organiser: bool
    banned: str  # why they may not submit; empty if they may
    has_token: bool
    details: Mapping[str, str]

    @property
    def author(self) -> str:
        """The name under which their entries are recorded."""
        return self.team or self.name


class Accounts:
    """The people of a served competition. Only a hash of each token is kept, which cannot give it away."""

    def __init__(self, store: Store, queue: Queue) -> None:
        """Open the accounts. The first time, that makes the store's results those of a served competition."""
        self._store = store
        self._queue = queue
        with store.lock:
            if store.is_served:
                require_intact(store.accounts_file)
            store.accounts_file.parent.mkdir(mode=0o700, exist_ok=True)
            self.database = Database(store.accounts_file, _SCHEMA)
            if not store.is_served:
                store.rules_file.change(lambda rules: dataclasses.replace(rules, best_version=True))
            (store.results / backup.MARKER).unlink(missing_ok=True)
            keep_private(store)

    def all(self) -> list[Person]:
        return self._where("1 ORDER BY folded")

    def with_token(self, token: str) -> Person | None:
        found = self._where("token_hash = ?", _hash(token))
        return found[0] if found else None

    def named(self, name: str) -> Person:
        found = self._where("folded = ?", folded(name))
        if not found:
            raise Refusal(f"nobody called {printable(name)[:LONGEST_NAME]} was invited", HTTPStatus.NOT_FOUND)
        return found[0]

    def is_taken(self, name: str) -> bool:
        """Whether a person or a team has this name."""
        return bool(self._where("folded = ?", folded(name))) or folded(name) in map(folded, self.members())

    def members(self) -> dict[str, list[str]]:
        """The names of each team's people."""
        teams: dict[str, list[str]] = {}
        for team, name in self.database.query(
            "SELECT team, name FROM people WHERE team != '' ORDER BY folded"
        ):
            teams.setdefault(team, []).append(name)
        return teams

    def author_named(self, name: str) -> str:
        """The author that a person's name or a team's stands for."""
        members = self._where("team = ?", _tidy(name)) if name.strip() else []
        is_a_persons = self._where("folded = ?", folded(name))  # a team can be named by any of its people
        return members[0].team if members and not is_a_persons else self.named(name).author

    def invite(self, invitations: Sequence[Invitation], replace: bool = False) -> list[tuple[Person, str]]:
        """Invite all or none, and give each one's token: empty for someone who keeps the one they have."""
        seen: set[str] = set()
        for name in (invitation.name for invitation in invitations):
            if folded(name) in seen:
                raise Refusal(f"{_clean(name)} is named twice; if they are two people, add an initial to one")
            seen.add(folded(name))
        with self.database.transaction():
            teams = {
                folded(team): team for (team,) in self.database.query("SELECT DISTINCT team FROM people")
            }
            uploaders = self._uploaders()
            tokens = [self._invite(invitation, replace, teams, uploaders) for invitation in invitations]
            self._require_sound_teams()
            self._tell_rules_of_organisers()
            return [(self.named(it.name), token) for it, token in zip(invitations, tokens, strict=True)]

    def revoke(self, names: Sequence[str]) -> list[Person]:
        with self.database.transaction():
            for name in names:
                self._set(self.named(name), "token_hash", None)
            return [*map(self.named, names)]

    def remove(self, names: Sequence[str]) -> list[Person]:
        """Undo invitations that were a mistake."""
        with self.database.transaction():
            removed = [*map(self.named, names)]
            uploaders = self._uploaders()
            for person in removed:
                if person.name in uploaders:
                    raise Refusal(f"{person.name} has submitted, and so stays on the list; use --revoke")
                self.database.query("DELETE FROM people WHERE folded = ?", folded(person.name))
            self._tell_rules_of_organisers()
            self._drop_extensions({it.author for it in removed} - {it.author for it in self.all()})
        return removed

    def ban(self, name: str, reason: str) -> None:
        """Refuse a person's further entries. An empty reason lifts the ban."""
        self._set(self.named(name), "banned", reason)

    def close(self) -> None:
        self.database.close()

    def _invite(
        self, invitation: Invitation, replace: bool, teams: dict[str, str], uploaders: set[str]
    ) -> str:
        """Invite one person. `teams` has the spelling that each team first had, which it keeps."""
        name = _clean(invitation.name)
        team = _clean(invitation.team) if invitation.team.strip() else ""
        team = teams.setdefault(folded(team), team)
        is_new = not self._where("folded = ?", folded(name))
        if is_new:
            sql = "INSERT INTO people (folded, name, team, email, is_organiser) VALUES (?, ?, ?, '', 0)"
            self.database.query(sql, folded(name), name, team)
        person = self.named(name)
        team = "" if invitation.leaves_team else team or person.team
        if team != person.team:
            self._require_free_to_move(person, team, uploaders)
            self._set(person, "team", team)
        email = printable(invitation.email.strip())
        if email and person.email.casefold() not in ("", email.casefold()) and not replace:
            cure = "if this is someone else, add an initial; if not, use --replace"
            raise Refusal(f"{name} was invited as {person.email}, not {email}; {cure}")
        self._set(person, "email", email or person.email)
        if invitation.is_organiser is not None:
            self._set(person, "is_organiser", invitation.is_organiser)
        if invitation.details:
            self._set(person, "details", json.dumps({**person.details, **invitation.details}))
        if not (is_new or replace):
            return ""
        token = f"kr_{secrets.token_hex(20)}"
        self._set(person, "token_hash", _hash(token))
        return token

    def _require_free_to_move(self, person: Person, team: str, uploaders: set[str]) -> None:
        """An extension and a disqualification are an author's, so a move to a team would drop them."""
        place = team or "no team"
        author = team or person.name
        if person.name in uploaders:
            raise Refusal(f"{person.name} has submitted as {person.author}, so cannot move to {place}")
        rules = self._store.rules
        if person.author in rules.disqualified and author not in rules.disqualified:
            raise Refusal(f"{person.name} is disqualified, and {author} is not; reinstate them first")
        if not rules.extensions_of(person.author).items() <= rules.extensions_of(author).items():
            cure = f"give it to {author} first, or take it back"
            raise Refusal(f"{person.name} has an extension that {author} lacks; {cure}")

    def _require_sound_teams(self) -> None:
        everyone = self.all()
        teams = {folded(person.team) for person in everyone}
        for person in everyone:
            if person.team and person.is_organiser:
                raise Refusal(f"{person.name} would be an organiser in the team {person.team}; choose one")
            if not person.team and folded(person.name) in teams:
                raise Refusal(f"{person.name} would be both a team and someone outside it; rename one")

    def _tell_rules_of_organisers(self) -> None:
        """Organisers take no rank, and boards are ranked without the accounts."""
        organisers = tuple(person.name for person in self._where("is_organiser ORDER BY folded"))
        if organisers != self._store.rules.organisers:
            self._store.rules_file.change(lambda rules: dataclasses.replace(rules, organisers=organisers))

    def _drop_extensions(self, authors: set[str]) -> None:
        def edit(rules: Rules) -> Rules:
            for author in authors:
                rules = rules.without_extensions(author)
            return rules

        self._store.rules_file.change(edit)

    def _uploaders(self) -> set[str]:
        return {name for (name,) in self._queue.database.query("SELECT DISTINCT person FROM jobs")}

    def _set(self, person: Person, column: str, value: object) -> None:
        self.database.query(f"UPDATE people SET {column} = ? WHERE folded = ?", value, folded(person.name))

    def _where(self, condition: str, *parameters: object) -> list[Person]:
        sql = "SELECT name, team, email, is_organiser, banned, token_hash IS NOT NULL, details FROM people"
        rows = self.database.query(f"{sql} WHERE {condition}", *parameters)
        return [
            Person(name, team, email, bool(is_organiser), banned, bool(has_token), json.loads(details))
            for name, team, email, is_organiser, banned, has_token, details in rows
        ]


def _tidy(name: str) -> str:
    return printable(unicodedata.normalize("NFC", " ".join(name.split())))


def _clean(name: str) -> str:
    tidy = _tidy(name)
    if not 0 < len(tidy) <= LONGEST_NAME:
        raise Refusal(f"a name has 1 to {LONGEST_NAME} characters, and {tidy[:40]!r} has {len(tidy)}")
    return tidy


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).casefold()


def _hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
