"""`kernelrank compare`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.results import show_recorded
from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.comparison import SLOWER, differences
from harness.service.compare import compare, require_comparable
from harness.views.comparison import show_comparison


def execute(workspace: Workspace, arguments: Namespace) -> int:
    if arguments.rounds == 1:
        raise UsageError("--rounds 1: an interval needs at least two")
    pair = _pair(workspace, arguments)
    if workspace.remote is None:
        require_comparable(workspace.service, pair, (arguments.a, arguments.b))
    a_runs, b_runs = compare(workspace.backend, pair, workspace.options("benchmark"), arguments.rounds)
    return _report(workspace, a_runs, b_runs, arguments)


def _pair(workspace: Workspace, arguments: Namespace) -> tuple[Submission, Submission]:
    """Find A and B. Where one name fits a file of every task, the other decides which."""
    a_candidates = candidates(workspace, arguments.a, arguments)
    b_candidates = candidates(workspace, arguments.b, arguments)
    a_tasks = {submission.task.name for submission in a_candidates}
    b_tasks = {submission.task.name for submission in b_candidates}
    shared_tasks = a_tasks & b_tasks
    if not shared_tasks:
        tasks = f"{arguments.a} is for {min(a_tasks)} and {arguments.b} for {min(b_tasks)}"
        raise UsageError(f"{tasks}; compare two entries of one task, or give --task")
    a_fitting = [submission for submission in a_candidates if submission.task.name in shared_tasks]
    b_fitting = [submission for submission in b_candidates if submission.task.name in shared_tasks]
    return only(a_fitting, arguments.a), only(b_fitting, arguments.b)


def _report(workspace: Workspace, a_runs: list[Run], b_runs: list[Run], arguments: Namespace) -> int:
    names = {"a": arguments.a, "b": arguments.b}
    for side, runs in zip(names, (a_runs, b_runs), strict=True):
        if runs and runs[-1].verdict is not Verdict.PASSED:
            workspace.note(f"Nothing was compared, since {side.upper()} ({names[side]}) did not pass.")
            show_recorded(workspace, workspace.backend.recorded(runs[-1]), with_maps=True)
            return runs[-1].verdict.exit_code
    found = differences(a_runs, b_runs)
    *shapes, score = found
    if workspace.json:
        setting = {"task": a_runs[0].task, "device": a_runs[0].device, "rounds": len(a_runs)}
        ids = {"a_runs": [run.id for run in a_runs], "b_runs": [run.id for run in b_runs]}
        overall = {key: value for key, value in dataclasses.asdict(score).items() if key != "shape"}
        by_shape = {"shapes": [dataclasses.asdict(difference) for difference in shapes]}
        workspace.emit(names | setting | overall | by_shape | ids)
    else:
        show_comparison(workspace.console, arguments.a, arguments.b, a_runs, found)
    is_slower_somewhere = any(difference.answer == SLOWER for difference in found)
    return 1 if arguments.fail_if_slower and is_slower_somewhere else 0
