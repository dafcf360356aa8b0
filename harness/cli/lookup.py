"""From what the user typed to one recorded run, or to one submission."""

import os
from argparse import Namespace
from pathlib import Path

from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.model.run import Run
from harness.model.submission import Submission
from harness.store.history import Found, NotRecorded, find, names_a_version
from harness.text import some
from harness.views.terminal import entry_name


def recorded(workspace: Workspace, reference: str, arguments: Namespace) -> Found:
    """A file stands for the entry that it would be judged as, with or without `@number` after it."""
    index, task, author = workspace.records().index, arguments.task, arguments.author
    require_known(workspace, task)
    file, _, number = (reference, "", "") if os.path.isfile(reference) else reference.rpartition("@")
    if os.path.isfile(file):
        task, author, name = Submission.read(Path(file), workspace.competition, task, author).row
        reference = f"{name}@{number}" if number else name
    return find(index, reference, task, author)


def require_known(workspace: Workspace, task: str | None) -> None:
    if task is not None and all(task != entry[0] for entry in workspace.records().index.entries):
        workspace.competition.task(task)


def stored_submission(workspace: Workspace, run: Run) -> Submission | None:
    source = workspace.store.source(run)
    if source is None:
        return None
    task = workspace.competition.task(run.task)
    # Its own time of submission: timing a version again must not make it the latest.
    return Submission(run.submission, run.author, run.path, task, "its record", source, "", run.submitted_at)


def candidates(workspace: Workspace, reference: str, arguments: Namespace) -> list[Submission]:
    """A bare name may fit several files. One that fits none may be an entry that is only on record."""
    no_file = UsageError(f"no file, stored version or run matches {reference}")
    if not names_a_version(reference) or os.path.isfile(reference):
        try:
            files = workspace.find([reference], arguments.task)
            return [
                Submission.read(f, workspace.competition, arguments.task, arguments.author) for f in files
            ]
        except UsageError as error:
            no_file = error
    try:
        run = recorded(workspace, reference, arguments).run
    except NotRecorded:
        raise no_file from None
    if submission := stored_submission(workspace, run):
        return [submission]
    raise UsageError(f"the stored source of {entry_name(run)} is not in {short(workspace.store.results)}")


def only(submissions: list[Submission], reference: str) -> Submission:
    if len(submissions) > 1:
        paths = some([submission.path for submission in submissions])
        raise UsageError(f"{reference} could be {paths}; name one, or give --task")
    return submissions[0]
