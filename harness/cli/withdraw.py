"""`kernelrank withdraw`"""

from argparse import Namespace

from harness.cli.lookup import recorded
from harness.cli.workspace import Workspace
from harness.common import clock
from harness.common.text import plural
from harness.store.withdrawal import Withdrawal
from harness.views.terminal import entry_name, figure, plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    found, withdrawn = recorded(workspace, arguments.entry, arguments), not arguments.undo
    versions = found.versions if found.whole_entry else (found.version,)
    workspace.store.create()
    workspace.store.withdraw(Withdrawal(*v.latest.version, withdrawn, clock.now()) for v in versions)
    boards = [board for board in workspace.service.publish() if board.task == found.run.task]

    if workspace.json:
        row = dict(zip(("task", "author", "submission"), found.run.row, strict=True))
        workspace.emit(row | {"versions": [version.number for version in versions], "withdrawn": withdrawn})
        return 0
    name, numbers = entry_name(found.run), {v.latest.sha256: v.number for v in found.versions}
    what = (
        f"{name}, {plural(len(versions), 'version')}" if found.whole_entry else f"{name}@{versions[0].number}"
    )
    lines = [
        f"Withdrew {what}. Nothing is deleted, and --undo puts it back." if withdrawn else f"Put back {what}."
    ]
    for board in boards:
        for shown in (row for row in board.rows if (row.author, row.submission) == found.run.row[1:]):
            place = f"rank {shown.rank}, {figure(shown.score_us)} µs"
            lines.append(f"{board.task} on {board.device} shows {name}@{numbers[shown.sha256]}: {place}.")
    workspace.console.print(plain("\n".join(lines)))
    return 0
