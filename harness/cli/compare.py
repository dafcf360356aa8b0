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
from harness.service.service import Recorded
from harness.views.comparison import show_comparison


def execute(workspace: Workspace, arguments: Namespace) -> int:
    if arguments.rounds == 1:
        raise UsageError("--rounds 1: an interval needs at least two")
    pair = _pair(workspace, arguments)
    require_comparable(workspace.service, pair, (arguments.a, arguments.b))
    a_runs, b_runs = compare(workspace.service, pair, workspace.options("benchmark"), arguments.rounds)
    return _report(workspace, a_runs, b_runs, arguments)


def _pair(workspace: Workspace, arguments: Namespace) -> tuple[Submission, Submission]:
    """Find A and B. Where one name fits a file of every task, the other decides which."""
    sides = [candidates(workspace, reference, arguments) for reference in (arguments.a, arguments.b)]
    a_tasks, b_tasks = ({submission.task.name for submission in side} for side in sides)
    if not a_tasks & b_tasks:
        tasks = f"{arguments.a} is for {min(a_tasks)} and {arguments.b} for {min(b_tasks)}"
        raise UsageError(f"{tasks}; compare two entries of one task, or give --task")
    a, b = ([s for s in side if s.task.name in a_tasks & b_tasks] for side in sides)
    return only(a, arguments.a), only(b, arguments.b)


def _report(workspace: Workspace, a_runs: list[Run], b_runs: list[Run], arguments: Namespace) -> int:
    names = {"a": arguments.a, "b": arguments.b}
    for side, runs in zip(names, (a_runs, b_runs), strict=True):
        if runs and runs[-1].verdict is not Verdict.PASSED:
            workspace.note(f"Nothing was compared, since {side.upper()} ({names[side]}) did not pass.")
            kept = workspace.store.attachments(runs[-1])
            placing = workspace.service.boards.placing(runs[-1])
            show_recorded(workspace, Recorded(runs[-1], kept, placing), with_maps=True)
            return runs[-1].verdict.exit_code
    found = differences(a_runs, b_runs)
    *shapes, score = found
    if workspace.json:
        setting = {"task": a_runs[0].task, "device": a_runs[0].device, "rounds": len(a_runs)}
        ids = {"a_runs": [run.id for run in a_runs], "b_runs": [run.id for run in b_runs]}
        overall = {key: value for key, value in dataclasses.asdict(score).items() if key != "shape"}
        workspace.emit(names | setting | overall | {"shapes": [*map(dataclasses.asdict, shapes)]} | ids)
    else:
        show_comparison(workspace.console, arguments.a, arguments.b, a_runs, found)
    return int(arguments.fail_if_slower and any(difference.answer == SLOWER for difference in found))
