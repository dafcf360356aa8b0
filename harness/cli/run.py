"""`kernelrank run`"""

import json
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.cli.lookup import named_submissions
from harness.cli.results import show_batch
from harness.cli.workspace import Workspace
from harness.common import files
from harness.common.errors import UsageError
from harness.formats.sol_execbench import DefinitionFormat
from harness.model.submission import Submission
from harness.service.backend import Recorded
from harness.service.pending import new_or_changed
from harness.store.summary import mode_label
from harness.views.traces import traces_of


def execute(workspace: Workspace, arguments: Namespace) -> int:
    if arguments.shape is not None and not arguments.entries:
        raise UsageError("--shape needs an entry, as in `kernelrank run entry.py --shape m=256`")
    submissions = named_submissions(workspace, arguments)
    options = workspace.options()
    if arguments.traces:
        _require_traceable(arguments, submissions)
    workspace.prepare_results()
    if not arguments.entries:
        submissions = new_or_changed(workspace.service, submissions, options)
    command = [
        Path.cwd(),
        arguments.entries,
        arguments.competition,
        arguments.task,
        arguments.author,
        mode_label(options.mode, options.original),
        options.seed,
        options.shape,
        options.emulate,
        options.baseline,
        options.min_own_share,
    ]
    batch: Iterator[Recorded] = workspace.backend.judge(submissions, options, in_order=False, command=command)
    if workspace.json:
        batch = _in_given_order(batch, submissions)
    if arguments.traces:
        batch = _with_traces(workspace, batch, arguments.traces)
    return show_batch(workspace, batch, with_maps=len(submissions) == 1)


def _require_traceable(arguments: Namespace, submissions: Sequence[Submission]) -> None:
    if not all(isinstance(submission.task.format, DefinitionFormat) for submission in submissions):
        raise UsageError(
            "--traces is for problems of SOL-ExecBench and flashinfer-trace; give one with --task"
        )
    if arguments.mode == "test" or arguments.shape is not None:
        raise UsageError("--traces needs a time at every workload; leave out --mode test and --shape")
    if arguments.traces.suffix != ".jsonl" or not arguments.traces.parent.is_dir():
        raise UsageError(f"--traces {arguments.traces}: name a .jsonl file, in a folder that exists")


def _in_given_order(batch: Iterator[Recorded], submissions: Sequence[Submission]) -> Iterator[Recorded]:
    """Hold back the runs that end early, since a program may pair the lines with its arguments."""
    due = deque((*submission.row, submission.sha256) for submission in submissions)
    held: list[Recorded] = []
    try:
        for recorded in batch:
            held.append(recorded)
            while due:
                first = next((ended for ended in held if ended.run.version == due[0]), None)
                if first is None:
                    break
                held.remove(first)
                due.popleft()
                yield first
    except Exception:
        yield from held
        raise
    yield from held  # a server gives a version that it knows its first name


def _with_traces(workspace: Workspace, batch: Iterator[Recorded], file: Path) -> Iterator[Recorded]:
    for recorded in batch:
        traces = traces_of(recorded.run, workspace.competition.task(recorded.run.task))
        lines = "\n".join(map(json.dumps, traces))
        if lines:
            files.append_line(file, lines.encode())
        yield recorded
