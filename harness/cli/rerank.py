"""`kernelrank rerank`"""

from argparse import Namespace
from collections.abc import Sequence

from harness.cli.batch import judge_batch
from harness.cli.judges import Alone
from harness.cli.judging import judging_options, open_judge
from harness.cli.lookup import stored_submission
from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.model.submission import Submission
from harness.ranking.board import Board
from harness.views.terminal import entry_name


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    if arguments.task is not None:
        workspace.competition.task(arguments.task)
    boards = [board for board in workspace.publish() if arguments.task in (None, board.task)]
    for task in sorted({board.task for board in boards} - workspace.competition.tasks.keys()):
        workspace.note(f"Left out {task}, which needs its own --task or --competition.")
    boards = [board for board in boards if board.task in workspace.competition.tasks]
    with open_judge(workspace, arguments.device) as judge:
        leaders = [
            _leaders(workspace, board, arguments.top)
            for board in boards
            if board.device == judge.device.model
        ]
        submissions = [submission for group in leaders for submission in _interleave(group, arguments.rounds)]
        if not submissions:
            raise UsageError(f"no entry is ranked on {judge.device.model}; judge some with `kernelrank run`")
        workspace.store.create()
        return judge_batch(
            workspace, Alone(workspace, judge, arguments.jobs), submissions, judging_options(arguments)
        )


def _leaders(workspace: Workspace, board: Board, top: int) -> list[Submission]:
    """The stored versions in the first `top` ranks. A tie is never cut in two."""
    leaders = []
    for run in (row.latest for row in board.rows if row.rank <= top):
        if submission := stored_submission(workspace, run):
            leaders.append(submission)
        else:
            workspace.note(f"Left out {entry_name(run)}: its stored source is missing or was changed.")
    return leaders


def _interleave(leaders: Sequence[Submission], rounds: int) -> list[Submission]:
    """Each round starts one entry further on, so that drift and position fall on all alike."""
    return [leaders[(turn + i) % len(leaders)] for turn in range(rounds) for i in range(len(leaders))]
