"""Showing runs as they are recorded, and the boards after them."""

from collections import Counter
from collections.abc import Iterable

from harness.cli.workspace import Workspace, short
from harness.common.text import plural
from harness.model.verdict import Verdict
from harness.service.service import Recorded
from harness.store.summary import Summary
from harness.views.error_map import show_error_maps
from harness.views.export import run_json
from harness.views.result import show_run
from harness.views.table import render_boards, rows_of
from harness.views.terminal import plain, print_indented


def show_batch(workspace: Workspace, batch: Iterable[Recorded], with_maps: bool = False) -> int:
    """Show each run, and then a summary and the boards. Returns the command's exit code."""
    runs = []
    for recorded in batch:
        show_recorded(workspace, recorded, with_maps)
        runs.append(recorded.run)
    if not workspace.json:
        console, model = workspace.console, workspace.service.executor.model
        if len(runs) > 1:
            counts = (f"{count} {verdict}" for verdict, count in Counter(run.verdict for run in runs).items())
            console.print(f"{plural(len(runs), 'run')}: {', '.join(counts)}\n")
        tasks = (
            {run.task for run in runs if run.rankable or Summary.of(run).checked_only}
            if runs
            else set(workspace.competition.tasks)
        )
        if boards := [b for b in workspace.service.boards.all() if b.device == model and b.task in tasks]:
            console.print(render_boards(boards, console.width, rows_of(runs)))
    return max((run.verdict.exit_code for run in runs), default=0)


def show_recorded(workspace: Workspace, recorded: Recorded, with_maps: bool) -> None:
    run, console = recorded.run, workspace.console
    if workspace.json:
        workspace.emit(run_json(run, recorded.placing))
        return
    show_run(console, run, recorded.placing)
    show_error_maps(
        console, recorded.attachments.error_maps if with_maps and run.verdict is Verdict.WRONG else ()
    )
    more = [f"log: {short(log)}"] if (log := workspace.store.log_path(run)).exists() else []
    more.append(f"more: {workspace.command('show', 'RUN', run.id[-8:])}")
    print_indented(console, [plain(line, "dim") for line in more])
    console.print()
