"""`kernelrank run`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.cli.lookup import named_submissions
from harness.cli.results import show_batch
from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.model.submission import Submission
from harness.service.resume import judge_batch


def execute(workspace: Workspace, arguments: Namespace) -> int:
    if arguments.shape is not None and not arguments.entries:
        raise UsageError("--shape needs an entry, as in `kernelrank run entry.py --shape m=256`")
    submissions, options = named_submissions(workspace, arguments), workspace.options()
    workspace.store.create()
    if not arguments.entries:
        submissions = workspace.service.pending(submissions, options)
    _warn_of_shared_rows(workspace, submissions)
    command = [Path.cwd(), arguments.entries, arguments.competition, arguments.task, arguments.author]
    command += [options.mode, options.seed, options.shape, options.emulate, options.baseline]
    batch = judge_batch(workspace.service, command, submissions, options)
    return show_batch(workspace, batch, with_maps=len(submissions) == 1)


def _warn_of_shared_rows(workspace: Workspace, submissions: Sequence[Submission]) -> None:
    for (task, _, name), count in Counter(submission.row for submission in submissions).items():
        if count > 1:
            workspace.note(
                f"{count} files are named {name} and count as versions of one entry. "
                f"To keep them apart, use --author, or submissions/{task}/<author>/."
            )
