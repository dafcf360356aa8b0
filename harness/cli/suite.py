"""`kernelrank suite`"""

import json
import re
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from harness.cli.workspace import Workspace, short
from harness.common import files
from harness.common.errors import UsageError
from harness.formats.kernelbench import problem_files
from harness.ranking.suite import Suite
from harness.service.backend import Recorded
from harness.service.suite import judge_suite
from harness.views.export import run_json
from harness.views.page.destination import write_page
from harness.views.page.suite import render_suite
from harness.views.suite import eval_results, show_suite, suite_json
from harness.views.terminal import headline, plain, reason_line

_IS_OURS = re.compile(rb'"kernelrank"|\A\{\}\Z')


def execute(arguments: Namespace) -> int:
    problems = arguments.problems.resolve()
    if not problem_files(problems):
        kinds = "files such as 19_ReLU.py, or folders such as level1"
        raise UsageError(f"{arguments.problems} is no folder of KernelBench problems, with {kinds}")
    if arguments.precision and not problems.is_dir():
        raise UsageError(f"{arguments.problems} names a precision already; leave out --precision")
    if arguments.competition:
        raise UsageError("suite takes its problems from PROBLEMS; leave out --competition")
    if arguments.eval_results:
        _require_writable(arguments.eval_results, problems)
    arguments.competition = Path(f"{problems}:{arguments.precision}") if arguments.precision else problems
    with closing(Workspace(arguments)) as workspace:
        suite = judge_suite(
            workspace.service,
            arguments.entries,
            workspace.options(),
            lambda recorded: _show_run(workspace, recorded),
        )
        if workspace.json:
            workspace.emit(suite_json(suite))
        else:
            show_suite(workspace.console, suite)
        _write_files(workspace, suite, arguments)
    return 0 if suite.is_complete else 3


def _require_writable(file: Path, problems: Path) -> None:
    if len({problem.parent for problem in problem_files(problems)}) > 1:
        raise UsageError(
            f"--eval-results is for one level, so give its folder, such as {problems / 'level1'}"
        )
    if not file.parent.is_dir():
        raise UsageError(f"--eval-results {file}: there is no folder {file.parent}")
    if file.exists() and not (file.is_file() and _IS_OURS.search(file.read_bytes())):
        raise UsageError(f"{file} was not written by kernelrank, and would be lost; move it, or name another")


def _show_run(workspace: Workspace, recorded: Recorded) -> None:
    run = recorded.run
    if workspace.json:
        workspace.emit(run_json(run, recorded.placing))
        return
    detail = f"{run.speedup:.2f}×" if run.speedup else reason_line(run)
    if run.warnings and not run.original:
        detail = "left out: the problem cannot tell right from wrong"
    elif run.speedup and run.own_share == 0:
        detail += ", with no kernel of its own"
    sample = run.submission.removesuffix("_kernel").rpartition("_")[2]
    line = headline(run.verdict, f"{run.task} #{sample}", detail)
    workspace.console.print(line, no_wrap=True, overflow="ellipsis")


def _write_files(workspace: Workspace, suite: Suite, arguments: Namespace) -> None:
    if arguments.eval_results:
        results = eval_results(suite, workspace.store.attachments)
        files.replace(arguments.eval_results, json.dumps(results, indent=1).encode())
    if arguments.page:
        write_page(arguments.page, render_suite(suite))
    if workspace.json:
        return
    for file in (arguments.eval_results, arguments.page):
        if file:
            workspace.console.print(plain(f"Wrote {short(file)}"), soft_wrap=True)
