"""`kernelrank withdraw`"""

from argparse import Namespace
from collections.abc import Sequence

from harness.cli.lookup import recorded
from harness.cli.workspace import Workspace
from harness.common import clock
from harness.common.errors import UsageError
from harness.common.text import plural
from harness.service.uploads import why_disqualified
from harness.store.history import Version
from harness.store.withdrawal import Withdrawal
from harness.views.terminal import entry_name, figure, plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    found = recorded(workspace, arguments.entry, arguments)
    withdrawn = not arguments.undo
    versions = found.versions if found.whole_entry else (found.version,)
    if arguments.undo and workspace.store.is_served:
        _require_none_disqualified(workspace, versions)
    workspace.store.create()
    workspace.store.withdraw(Withdrawal(*v.latest.version, withdrawn, clock.now()) for v in versions)
    boards = [board for board in workspace.service.publish() if board.task == found.run.task]

    if workspace.json:
        row = dict(zip(("task", "author", "submission"), found.run.row, strict=True))
        workspace.emit(row | {"versions": [version.number for version in versions], "withdrawn": withdrawn})
        return 0
    name = entry_name(found.run)
    if found.whole_entry:
        what = f"{name}, {plural(len(versions), 'version')}"
    else:
        what = f"{name}@{versions[0].number}"
    if withdrawn:
        lines = [f"Withdrew {what}. Nothing is deleted, and --undo puts it back."]
    else:
        lines = [f"Put back {what}."]
    numbers = {version.latest.sha256: version.number for version in found.versions}
    for board in boards:
        for shown in board.rows:
            if (board.task, shown.author, shown.submission) == found.run.row:
                standing = f"rank {shown.rank}, {figure(shown.score_us)} µs"
                lines.append(
                    f"{board.task} on {board.device} shows {name}@{numbers[shown.sha256]}: {standing}."
                )
    workspace.console.print(plain("\n".join(lines)))
    return 0


def _require_none_disqualified(workspace: Workspace, versions: Sequence[Version]) -> None:
    for version in versions:
        reason = why_disqualified(workspace.service.queue, version.latest.version)
        if reason:
            raise UsageError(
                f"{entry_name(version.latest)}@{version.number} is disqualified ({reason}), "
                "so only an organiser can put it back, on its page of the site"
            )
