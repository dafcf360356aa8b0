"""Showing runs as they are recorded, and the boards after them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from harness.cli.workspace import Workspace, short
from harness.common.text import plural
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.service.backend import Recorded
from harness.store.summary import Summary
from harness.views.error_map import show_error_maps
from harness.views.export import run_json
from harness.views.result import show_run
from harness.views.table import TOP, render_boards, rows_of
from harness.views.terminal import plain, print_indented


def show_batch(workspace: Workspace, batch: Iterable[Recorded], with_maps: bool = False) -> int:
    """Show each run, and then a summary and the boards. Returns the command's exit code."""
    runs = []
    for recorded in batch:
        show_recorded(workspace, recorded, with_maps)
        runs.append(recorded.run)
    if not workspace.json:
        if len(runs) > 1:
            _show_verdict_counts(workspace, runs)
        _show_boards(workspace, runs)
    return max((run.verdict.exit_code for run in runs), default=0)


def _show_verdict_counts(workspace: Workspace, runs: Sequence[Run]) -> None:
    verdicts = Counter(run.verdict for run in runs)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    workspace.console.print(f"{plural(len(runs), 'run')}: {counts}\n")


def _show_boards(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Show the boards that these runs are on. With no runs, show all of this device's."""
    console = workspace.console
    model = workspace.backend.model
    if runs:
        tasks = {run.task for run in runs if run.rankable or Summary.of(run).checked_only}
    else:
        tasks = set(workspace.competition.tasks)
    every = workspace.remote.shown_boards(TOP) if workspace.remote else workspace.service.boards.all()
    boards = [board for board in every if board.device == model and board.task in tasks]
    if boards:
        console.print(render_boards(boards, console.width, rows_of(runs)))


def show_recorded(workspace: Workspace, recorded: Recorded, with_maps: bool) -> None:
    run = recorded.run
    console = workspace.console
    if workspace.json:
        workspace.emit(run_json(run, recorded.placing) | ({"url": recorded.url} if recorded.url else {}))
        return
    show_run(console, run, recorded.placing)
    if with_maps and run.verdict is Verdict.WRONG:
        show_error_maps(console, recorded.attachments.error_maps)
    lines = []
    if recorded.url:
        lines.append(f"page: {recorded.url}")
    elif workspace.remote is None and workspace.store.log_path(run).exists():
        lines.append(f"log: {short(workspace.store.log_path(run))}")
    lines.append(f"more: {workspace.command('show', 'RUN', run.id[-8:])}")
    print_indented(console, [plain(line, "dim") for line in lines])
    console.print()
