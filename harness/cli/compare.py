"""`kernelrank compare`"""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.cli.judging import judging_options, open_judge
from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.comparison import SLOWER, differences, settled
from harness.text import plural
from harness.views.comparison import show_comparison
from harness.views.progress import show_progress

if TYPE_CHECKING:
    from harness.judge.judge import Judge


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    if arguments.rounds == 1:
        raise UsageError("--rounds 1: an interval needs at least two")
    pair = _pair(workspace, arguments)
    workspace.store.create()
    with open_judge(workspace, arguments.device) as judge:
        a_runs, b_runs = take_turns(workspace, judge, pair, arguments)
    return report(workspace, a_runs, b_runs, arguments)


def _pair(workspace: Workspace, arguments: Namespace) -> tuple[Submission, Submission]:
    """Where one name fits a file of every task, the other decides which."""
    sides = [candidates(workspace, reference, arguments) for reference in (arguments.a, arguments.b)]
    a_tasks, b_tasks = ({submission.task.name for submission in side} for side in sides)
    if not a_tasks & b_tasks:
        tasks = f"{arguments.a} is for {min(a_tasks)} and {arguments.b} for {min(b_tasks)}"
        raise UsageError(f"{tasks}; compare two entries of one task, or give --task")
    a, b = ([s for s in side if s.task.name in a_tasks & b_tasks] for side in sides)
    return only(a, arguments.a), only(b, arguments.b)


def take_turns(
    workspace: Workspace, judge: "Judge", pair: Sequence[Submission], arguments: Namespace
) -> tuple[list[Run], list[Run]]:
    """A, B, B, A and so on, so that drift falls on both alike. It ends at the first run that fails."""
    options = judging_options(arguments, mode="benchmark", shape=arguments.shape)
    runs: tuple[list[Run], list[Run]] = ([], [])
    while not (len(runs[0]) == arguments.rounds if arguments.rounds else settled(*runs)):
        number = len(runs[0]) + 1
        for side in (0, 1) if number % 2 else (1, 0):
            with show_progress(workspace.errors, f"round {number}, {'AB'[side]}") as progress:
                run, attachments = judge.judge(pair[side], options, progress)
            workspace.store.add(run, attachments)
            workspace.note_gaps(run.sandbox)
            runs[side].append(run)
            if run.verdict is not Verdict.PASSED:
                return runs
        options = dataclasses.replace(options, skip_tests=True)
    return runs


def report(workspace: Workspace, a_runs: list[Run], b_runs: list[Run], arguments: Namespace) -> int:
    from harness.cli.batch import report_run

    names = {"a": arguments.a, "b": arguments.b}
    for side, runs in zip(names, (a_runs, b_runs), strict=True):
        if runs and runs[-1].verdict is not Verdict.PASSED:
            workspace.note(f"Nothing was compared, since {side.upper()} ({names[side]}) did not pass.")
            report_run(
                workspace, runs[-1], workspace.publish(), workspace.store.attachments(runs[-1]).error_maps
            )
            return runs[-1].verdict.exit_code
    if disturbed := [run.disturbed for run in (*a_runs, *b_runs) if run.disturbed]:
        workspace.note(f"The device was disturbed in {plural(len(disturbed), 'run')}: {disturbed[0]}.")
    *shapes, score = found = differences(a_runs, b_runs)
    if workspace.json:
        setting = {"task": a_runs[0].task, "device": a_runs[0].device, "rounds": len(a_runs)}
        ids = {"a_runs": [run.id for run in a_runs], "b_runs": [run.id for run in b_runs]}
        overall = {key: value for key, value in dataclasses.asdict(score).items() if key != "shape"}
        workspace.emit(names | setting | overall | {"shapes": [*map(dataclasses.asdict, shapes)]} | ids)
    else:
        show_comparison(workspace.console, arguments.a, arguments.b, a_runs, found)
    return int(arguments.fail_if_slower and any(difference.answer == SLOWER for difference in found))
