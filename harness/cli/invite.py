"""`kernelrank invite`"""

import csv
import dataclasses
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from harness.cli.arguments import DEFAULT_PORT
from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.server import class_list
from harness.server.accounts import NOW_SERVED, Accounts, Invitation, Person
from harness.submission.source import NotText, Unreadable, read_text
from harness.views.export import text_cell
from harness.views.terminal import plain

_KEYS = ("name", "author", "email", "organiser", "token", "link")


def execute(workspace: Workspace, arguments: Namespace) -> int:
    invitations = [
        dataclasses.replace(it, team=arguments.team or it.team, is_organiser=arguments.organiser)
        for name in arguments.names
        for it in _invitations(name)
    ]
    is_first_time = not workspace.store.is_served
    names = [invitation.name for invitation in invitations]
    with closing(Accounts(workspace.store, workspace.service.queue)) as accounts:
        url = arguments.url or accounts.database.setting("url") or f"http://127.0.0.1:{DEFAULT_PORT}"
        if arguments.revoke:
            invited = [(person, "") for person in accounts.revoke(names)]
            no_link = "revoked"
        elif arguments.remove:
            invited = [(person, "") for person in accounts.remove(names)]
            no_link = "removed"
        else:
            invited = accounts.invite(invitations, arguments.replace)
            no_link = "invited already; --replace gives a new link"
    if is_first_time:
        workspace.note(NOW_SERVED)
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


def _invitations(name: str) -> list[Invitation]:
    file = Path(name).expanduser()
    if file.suffix.lower() not in class_list.SUFFIXES:
        return [Invitation(name)]
    try:
        return class_list.read_class_list(read_text(file), file)
    except NotText:
        raise UsageError(f"{file}: it is not text; save it as CSV") from None
    except Unreadable as error:
        raise UsageError(f"{file}: {error}") from None


def _line(person: Person, token: str, url: str) -> dict[str, object]:
    link = f"{url}/sign-in#{token}" if token else None
    values = person.name, person.author, person.email, person.is_organiser, token or None, link
    return dict(zip(_KEYS, values, strict=True))
