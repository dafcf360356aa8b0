"""`kernelrank run`"""

from argparse import Namespace
from typing import TYPE_CHECKING

from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.judge.forkserver import ForkServer
from harness.judge.options import Options
from harness.submission.find import entries_under, find_entries
from harness.submission.submission import Submission
from harness.views.progress import show_progress

if TYPE_CHECKING:
    from harness.judge.judge import Judge


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    submissions = _submissions(workspace, arguments)
    workspace.store.create()
    with ForkServer() as server:
        judge = _open_judge(workspace, arguments.device, server)
        from harness.cli.batch import judge_batch, pending

        options = Options(arguments.mode, arguments.seed, arguments.timeout, arguments.build_timeout)
        if not arguments.entries:
            submissions = pending(workspace, submissions, judge.device, options)
        return judge_batch(workspace, judge, submissions, options)


def _submissions(workspace: Workspace, arguments: Namespace) -> list[Submission]:
    competition = workspace.competition
    if arguments.task is not None:
        competition.task(arguments.task)
    folder = workspace.home / "submissions"
    if arguments.entries:
        known = folder if folder.is_dir() else competition.root / "submissions"
        files = find_entries(arguments.entries, known, arguments.task)
        submissions = [Submission.read(file, competition, arguments.task, arguments.author) for file in files]
    elif files := entries_under(folder):
        # With no entry named, --task picks among them instead of forcing one task on all.
        submissions = [Submission.read(file, competition, None, arguments.author) for file in files]
        submissions = [s for s in submissions if arguments.task in (None, s.task.name)]
    else:
        raise UsageError(
            f"there is no entry under {short(folder)}/; name one, as in `kernelrank run entry.py`"
        )
    return submissions


def _open_judge(workspace: Workspace, device: str, server: ForkServer) -> "Judge":
    """torch is imported only now, while the fork server imports its own."""
    with show_progress(workspace.errors, "kernelrank") as progress:
        progress("loading torch")
        from harness.device.select import select_device
        from harness.judge.judge import Judge

        return Judge(workspace.competition, select_device(device), server)
