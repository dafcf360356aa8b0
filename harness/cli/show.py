"""`kernelrank show`"""

import dataclasses
import sys
from argparse import Namespace

from harness.cli.lookup import recorded
from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.common.text import printable
from harness.store.history import EntryLookup
from harness.views.detail import show_detail
from harness.views.export import run_json


def execute(workspace: Workspace, arguments: Namespace) -> int:
    found = recorded(workspace, arguments.run or None, arguments)
    run = found.run
    kept = workspace.backend.recorded(run)
    attachments = kept.attachments
    if arguments.source:
        _print_part(workspace, found, "source", attachments.source)
        return 0
    if arguments.log:
        _print_part(workspace, found, "log", attachments.log)
        return 0
    placing = kept.placing
    number = found.version.number
    if workspace.json:
        workspace.emit(run_json(run, placing) | {"version": number} | dataclasses.asdict(attachments))
    else:
        show_detail(workspace.console, run, number, placing, attachments)
    return 0


def _print_part(workspace: Workspace, found: EntryLookup, part: str, text: str) -> None:
    if part == "source" and not text:
        raise UsageError(f"the source of the run {found.run.id} is not stored, or was changed")
    if workspace.json:
        workspace.emit({"id": found.run.id, part: text})
    elif sys.stdout.isatty():
        print(printable(text, keep="\n\t"), end="")
    else:  # byte for byte, so that a version can be restored
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
