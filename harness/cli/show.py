"""`kernelrank show`"""

import dataclasses
import sys
from argparse import Namespace

from harness.cli.lookup import recorded, require_known
from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.ranking.board import board_of
from harness.store.history import Found
from harness.text import printable
from harness.views.detail import show_detail
from harness.views.export import run_json


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    found = recorded(workspace, arguments.run or _last_run(workspace, arguments), arguments)
    run, attachments = found.run, workspace.store.attachments(found.run)
    if arguments.source or arguments.log:
        _print_part(
            workspace,
            found,
            *(("source", attachments.source) if arguments.source else ("log", attachments.log)),
        )
        return 0
    board = board_of(workspace.publish(), run)
    if workspace.json:
        workspace.emit(
            run_json(run, board) | {"version": found.version.number} | dataclasses.asdict(attachments)
        )
    else:
        show_detail(workspace.console, run, found.version.number, board, attachments)
    return 0


def _last_run(workspace: Workspace, arguments: Namespace) -> str:
    require_known(workspace, arguments.task)
    index = workspace.records().index
    for at in reversed(index.table["entry"].tolist()):
        task, author, _ = index.entries[at]
        if arguments.task in (None, task) and arguments.author in (None, author):
            return index.of_entry(index.entries[at])[-1].id
    raise UsageError("no such run is recorded yet; judge an entry with `kernelrank run FILE`")


def _print_part(workspace: Workspace, found: Found, part: str, text: str) -> None:
    if part == "source" and not text:
        raise UsageError(f"the source of the run {found.run.id} is not stored, or was changed")
    if workspace.json:
        workspace.emit({"id": found.run.id, part: text})
    elif sys.stdout.isatty():
        print(printable(text, keep="\n\t"), end="")
    else:  # byte for byte, so that a version can be restored
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
