"""From what the user typed to recorded runs, or to submissions."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from harness.cli.workspace import Workspace, short
from harness.common.errors import UsageError
from harness.common.text import some
from harness.model.competition import Refused
from harness.model.submission import Submission
from harness.store.history import Found, NotRecorded, find, names_a_version
from harness.submission.find import entries_under
from harness.submission.read import read_submission
from harness.views.terminal import entry_name


def recorded(workspace: Workspace, reference: str, arguments: Namespace) -> Found:
    """Look up a run, a version or an entry. A file stands for the entry that it would be judged as."""
    index, task, author = workspace.store.index, arguments.task, arguments.author
    require_known(workspace, task)
    workspace.service.note_problems()
    file, _, number = (reference, "", "") if os.path.isfile(reference) else reference.rpartition("@")
    if os.path.isfile(file):
        task, author, name = read_submission(Path(file), workspace.competition, task, author).row
        reference = f"{name}@{number}" if number else name
    return find(index, reference, task, author)


def require_known(workspace: Workspace, task: str | None) -> None:
    """Refuse a task that is neither in the competition nor in the records."""
    if task is not None and all(task != entry[0] for entry in workspace.store.index.entries()):
        workspace.competition.task(task)


def candidates(workspace: Workspace, reference: str, arguments: Namespace) -> list[Submission]:
    """The submissions that a name could mean: files, or else a version that is on record."""
    no_file = UsageError(f"no file, stored version or run matches {reference}")
    if not names_a_version(reference) or os.path.isfile(reference):
        try:
            files = workspace.find([reference], arguments.task)
            return [
                read_submission(f, workspace.competition, arguments.task, arguments.author) for f in files
            ]
        except UsageError as error:
            no_file = error
    try:
        run = recorded(workspace, reference, arguments).run
    except NotRecorded:
        raise no_file from None
    if submission := workspace.service.stored(run):
        return [submission]
    raise UsageError(f"the stored source of {entry_name(run)} is not in {short(workspace.store.results)}")


def only(submissions: list[Submission], reference: str) -> Submission:
    """The one submission of these, or an error that lists them."""
    if len(submissions) > 1:
        paths = some([submission.path for submission in submissions])
        raise UsageError(f"{reference} could be {paths}; name one, or give --task")
    return submissions[0]


def named_submissions(workspace: Workspace, arguments: Namespace) -> list[Submission]:
    """The entries that the command names, or else all under submissions/."""
    folder = workspace.home / "submissions"
    if arguments.entries:
        files = workspace.find(arguments.entries, arguments.task)
    elif not (files := entries_under(folder, workspace.competition.names)):
        raise UsageError(
            f"there is no entry under {short(folder)}/; name one, as in `kernelrank run entry.py`"
        )
    return read_entries(workspace, files, arguments)


def read_entries(workspace: Workspace, files: Sequence[Path], arguments: Namespace) -> list[Submission]:
    """Read entry files. With no entry named, --task picks among them instead of forcing one task on all."""
    competition, task = workspace.competition, arguments.task
    if task is not None:
        competition.task(task)
    submissions, forced = [], task if arguments.entries else None
    for file in files:
        try:
            submissions.append(read_submission(file, competition, forced, arguments.author))
        except Refused as refusal:
            if arguments.entries and len(files) == 1:
                raise
            workspace.note(f"Left out the entries for {refusal}")
    if arguments.entries:
        return submissions
    # Beside problems from elsewhere, submissions/ holds other tasks' entries too.
    return [
        s
        for s in submissions
        if task in (None, s.task.name) and (s.names_its_task or not competition.external)
    ]
