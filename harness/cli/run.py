"""`kernelrank run`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.cli.judges import open_judges
from harness.cli.judging import judging_options
from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.formats.competition import Refused
from harness.model.job import Options
from harness.model.submission import Submission
from harness.submission.find import entries_under


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    if arguments.shape is not None and not arguments.entries:
        raise UsageError("--shape needs an entry, as in `kernelrank run entry.py --shape m=256`")
    submissions = named_submissions(workspace, arguments)
    options = run_options(arguments)
    workspace.store.create()
    with open_judges(workspace, arguments) as judges:
        from harness.cli.batch import judge_batch, pending  # slow to import, so after the fork server starts
        from harness.service.resume import journal

        if not arguments.entries:
            submissions = pending(workspace, submissions, judges, options)
        _warn_of_shared_rows(workspace, submissions)
        command = [Path.cwd(), arguments.entries, arguments.competition, arguments.task, arguments.author]
        command += [options.mode, options.seed, options.shape, options.emulate]
        with journal(workspace.store, command, submissions, judges.model, workspace.competition.terms) as (
            earlier,
            left,
        ):
            return judge_batch(workspace, judges, left, options, earlier)


def run_options(arguments: Namespace) -> Options:
    return judging_options(arguments, mode=arguments.mode, seed=arguments.seed, shape=arguments.shape)


def named_submissions(workspace: Workspace, arguments: Namespace) -> list[Submission]:
    folder = workspace.home / "submissions"
    if arguments.entries:
        files = workspace.find(arguments.entries, arguments.task)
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
    submissions = []
    for file in files:
        try:
            submissions.append(
                Submission.read(file, competition, task if arguments.entries else None, arguments.author)
            )
        except Refused as refusal:
            if arguments.entries and len(files) == 1:
                raise
            workspace.note(f"Left out the entries for {refusal}")
    if arguments.entries:
        return submissions
    # Beside problems from elsewhere, submissions/ holds other tasks' entries too.
    return [
        s for s in submissions if task in (None, s.task.name) and (s.names_its_task or not s.task.foreign)
    ]


def _warn_of_shared_rows(workspace: Workspace, submissions: Sequence[Submission]) -> None:
    for (task, _, name), count in Counter(submission.row for submission in submissions).items():
        if count > 1:
            workspace.note(
                f"{count} files are named {name} and count as versions of one entry. "
                f"To keep them apart, use --author, or submissions/{task}/<author>/."
            )
