"""`kernelrank run`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.cli.judging import judging_options, open_judge
from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.judge.options import Options
from harness.submission.find import entries_under, find_entries
from harness.submission.submission import Submission


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    if arguments.shape is not None and not arguments.entries:
        raise UsageError("--shape needs an entry, as in `kernelrank run entry.py --shape m=256`")
    submissions = named_submissions(workspace, arguments)
    options = run_options(arguments)
    workspace.store.create()
    with open_judge(workspace, arguments.device) as judge:
        from harness.cli.batch import judge_batch, pending  # slow to import, so after the fork server starts

        if not arguments.entries:
            submissions = pending(workspace, submissions, judge.device, options)
        _warn_of_shared_rows(workspace, submissions)
        return judge_batch(workspace, judge, submissions, options, arguments.jobs)


def run_options(arguments: Namespace) -> Options:
    return judging_options(arguments, mode=arguments.mode, seed=arguments.seed, shape=arguments.shape)


def named_submissions(workspace: Workspace, arguments: Namespace) -> list[Submission]:
    folder = workspace.home / "submissions"
    if arguments.entries:
        files = find_entries(arguments.entries, workspace.submissions, arguments.task)
    elif not (files := entries_under(folder)):
        raise UsageError(
            f"there is no entry under {short(folder)}/; name one, as in `kernelrank run entry.py`"
        )
    return read_entries(workspace, files, arguments)


def read_entries(workspace: Workspace, files: Sequence[Path], arguments: Namespace) -> list[Submission]:
    """With no entry named, --task picks among them instead of forcing one task on all."""
    competition, task = workspace.competition, arguments.task
    if task is not None:
        competition.task(task)
    forced = task if arguments.entries else None
    submissions = [Submission.read(file, competition, forced, arguments.author) for file in files]
    return [submission for submission in submissions if task in (None, submission.task.name)]


def _warn_of_shared_rows(workspace: Workspace, submissions: Sequence[Submission]) -> None:
    for (task, _, name), count in Counter(submission.row for submission in submissions).items():
        if count > 1:
            workspace.note(
                f"{count} files are named {name} and count as versions of one entry. "
                f"To keep them apart, use --author, or submissions/{task}/<author>/."
            )
