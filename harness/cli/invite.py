"""`kernelrank invite`"""

import csv
import dataclasses
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from harness.cli.arguments import DEFAULT_PORT
from harness.cli.workspace import Workspace
from harness.server import class_list
from harness.server.accounts import NOW_SERVED, Accounts, Invitation, Person, folded
from harness.views.export import text_cell
from harness.views.terminal import plain

_KEYS = ("name", "author", "email", "organiser", "token", "link")


def execute(workspace: Workspace, arguments: Namespace) -> int:
    invitations = [it for name in arguments.names for it in _invitations(workspace, name, arguments)]
    is_first_time = not workspace.store.is_served
    names = [invitation.name for invitation in invitations]
    with closing(Accounts(workspace.store, workspace.service.queue)) as accounts:
        url = arguments.url or accounts.database.setting("url") or f"http://127.0.0.1:{DEFAULT_PORT}"
        before = {folded(person.name): person for person in accounts.all()}
        if arguments.revoke:
            invited = [(person, "") for person in accounts.revoke(names)]
            no_link = "revoked"
        elif arguments.remove:
            invited = [(person, "") for person in accounts.remove(names)]
            no_link = "removed"
        else:
            if arguments.replace or arguments.organiser is False or arguments.no_team:
                for name in arguments.names:
                    if not _is_list(name):
                        accounts.named(name)  # a mistyped name must not invite someone new
            invited = accounts.invite(invitations, arguments.replace)
            no_link = "invited already; --replace gives a new link"
    if is_first_time:
        workspace.note(NOW_SERVED)
    for person, _ in invited:
        for change in _changes(before.get(folded(person.name), person), person):
            workspace.note(f"{person.name} {change}.")
    lines = [_line(person, token, url) for person, token in invited]
    if workspace.json:
        for line in lines:
            workspace.emit(line)
    elif arguments.csv:
        cells = ([text_cell(it) if isinstance(it, str) else it for it in line.values()] for line in lines)
        csv.writer(sys.stdout).writerows([_KEYS, *cells])
    else:
        for (person, _), line in zip(invited, lines, strict=True):
            said = line["link"] or no_link
            team = f" ({person.team})" if person.team else ""
            workspace.console.print(plain(f"{person.name}{team}: {said}"), soft_wrap=True)
        if any(token for _, token in invited):
            workspace.note(
                "Send each person their own link: it is shown only now. Their token follows its #."
            )
    return 0


def _is_list(name: str) -> bool:
    return Path(name).suffix.lower() in class_list.SUFFIXES


def _invitations(workspace: Workspace, name: str, arguments: Namespace) -> Iterator[Invitation]:
    people = [Invitation(name)]
    if _is_list(name):
        found = class_list.read_class_file(Path(name).expanduser(), arguments.encoding)
        people = found.people
        for note in found.notes:
            workspace.note(note)
    for person in people:
        yield dataclasses.replace(
            person,
            team=arguments.team or person.team,
            leaves_team=arguments.no_team,
            is_organiser=arguments.organiser,
        )


def _changes(old: Person, new: Person) -> Iterator[str]:
    if new.is_organiser and not old.is_organiser:
        yield "is now an organiser, who sees every entry and takes no rank; --no-organiser undoes that"
    if old.is_organiser and not new.is_organiser:
        yield "is no longer an organiser"
    if new.team != old.team:
        undoing = f"--team {old.team!r}" if old.team else "--no-team"
        yield f"is now in {f'the team {new.team}' if new.team else 'no team'}; {undoing} undoes that"
    if new.email != old.email:
        yield f"now has the address {new.email}"


def _line(person: Person, token: str, url: str) -> dict[str, object]:
    link = f"{url}/sign-in#{token}" if token else None
    values = person.name, person.author, person.email, person.is_organiser, token or None, link
    return dict(zip(_KEYS, values, strict=True))
