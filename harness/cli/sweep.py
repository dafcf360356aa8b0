"""`kernelrank sweep`"""

import signal
from argparse import Namespace
from pathlib import Path

from harness.cli.lookup import candidates, only
from harness.cli.runner.protocol import Exit
from harness.cli.workspace import Workspace, short
from harness.common.errors import UsageError
from harness.model.submission import BY_DEFAULT
from harness.ranking.sweep import Variant
from harness.service.sweep import Sweeper
from harness.submission.task_choice import with_task_line
from harness.views.page.destination import require_writable, write_page
from harness.views.page.sweep import render_sweep
from harness.views.sweep import show_sweep, sweep_json, why_no_time
from harness.views.terminal import figure, headline, plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    def show_progress(variant: Variant, done: int, total: int) -> None:
        detail = f"{figure(variant.score_us)} µs" if variant.is_timed else why_no_time(variant)
        line = plain(f"[{done}/{total}] ", "dim") + headline(
            variant.deciding_run.verdict, variant.label, detail
        )
        workspace.errors.print(line, no_wrap=True, overflow="ellipsis")

    submission = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    if submission.problem:
        raise UsageError(f"{arguments.entry} cannot be swept: {submission.problem}")
    values = dict(arguments.set)
    if len(values) < len(arguments.set):
        raise UsageError("--set names a constant twice; give all its values at once, as in TILE=32,64")
    if arguments.write:
        _require_new(arguments.write)
    if arguments.page:
        require_writable(arguments.page)
    workspace.prepare_results()
    sweeper = Sweeper(workspace.backend, submission, values, workspace.options("benchmark"))
    try:
        sweep = sweeper.run(arguments.budget, show_progress)
    except KeyboardInterrupt:
        raise Exit(128 + signal.SIGINT, "interrupted; the same command goes on with this sweep") from None

    if workspace.json:
        for line in sweep_json(sweep):
            workspace.emit(line)
    else:
        show_sweep(workspace.console, sweep)
    if arguments.page:
        write_page(arguments.page, render_sweep(sweep))
        workspace.note(f"Wrote {short(arguments.page)}")
    if sweep.best is None:
        return 1
    if sweep.doubt:
        if arguments.write:
            workspace.note(f"{short(arguments.write)} was not written, since the best is not confirmed")
        return 3
    if arguments.write:
        source = sweeper.source_of(sweep.best.setting)
        if submission.task_from != BY_DEFAULT:  # the new file may lie outside the task's folder
            source = with_task_line(source, submission.task)
        with arguments.write.open("x", encoding="utf-8") as file:
            file.write(source)
        workspace.note(f"Wrote {short(arguments.write)}, with the best setting")
    return 0


def _require_new(file: Path) -> None:
    if file.exists() or file.is_symlink():
        raise UsageError(f"--write {file}: it is there already, and would be lost; name a new file")
    if not file.parent.is_dir():
        raise UsageError(f"--write {file}: there is no folder {file.parent}")
