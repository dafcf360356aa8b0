"""Finding the recorded runs, or the submissions, that a name on the command line stands for."""

import dataclasses
import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.cli.workspace import Workspace, short
from harness.common.errors import UsageError
from harness.common.text import some
from harness.model.competition import Refused
from harness.model.submission import Submission
from harness.store.history import EntryLookup, NotRecorded, names_a_version
from harness.submission.find import entries_under
from harness.submission.naming import possible_namesakes, with_distinct_names
from harness.submission.read import read_submission
from harness.submission.task_choice import UnknownLeaderboard
from harness.views.terminal import entry_name


def recorded(workspace: Workspace, reference: str | None, arguments: Namespace) -> EntryLookup:
    """Look up a run, a version or an entry, or else the last run. A file stands for its entry."""
    backend = workspace.backend
    task = arguments.task
    author = arguments.author
    require_known(workspace, task)
    if reference is None:
        return backend.find(None, task, author)
    if os.path.isfile(reference):
        file = reference
        number = ""
    else:
        file, _, number = reference.rpartition("@")
    if os.path.isfile(file):
        author = workspace.remote.author if workspace.remote else author
        task, author, name = read_submission(Path(file), workspace.competition, task, author).row
        authors_names = [entry[2] for entry in backend.entries() if entry[:2] == (task, author)]
        name = _recorded_name(Path(file), authors_names) or name
        reference = f"{name}@{number}" if number else name
    return backend.find(reference, task, author)


def _recorded_name(file: Path, names: Sequence[str]) -> str | None:
    """The longer name, such as `b/fast`, that a file was given when it was judged beside a namesake."""
    path = os.path.abspath(file).removesuffix(".py")
    return max((name for name in names if "/" in name and path.endswith(f"/{name}")), key=len, default=None)


def require_known(workspace: Workspace, task: str | None) -> None:
    """Refuse a task that is neither in the competition nor in the records."""
    if task is None or task in workspace.competition.tasks:
        return
    recorded_tasks = {entry[0] for entry in workspace.backend.entries()}
    if task not in recorded_tasks:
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
    submission = workspace.backend.stored(run)
    if submission:
        return [submission]
    raise UsageError(f"the stored source of {entry_name(run)} is missing from the results")


def only(submissions: list[Submission], reference: str) -> Submission:
    """The one submission of these, or an error that lists them."""
    if len(submissions) > 1:
        paths = some([submission.path for submission in submissions])
        raise UsageError(f"{reference} could be {paths}; name one, or give --task")
    return submissions[0]


def named_submissions(workspace: Workspace, arguments: Namespace) -> list[Submission]:
    """Read the entries that the command names, or else all those under submissions/."""
    folder = workspace.home / "submissions"
    if arguments.entries:
        files = workspace.find(arguments.entries, arguments.task)
    elif workspace.remote:
        raise UsageError("name the entries to send to the server, as in `kernelrank run entry.py`")
    else:
        files = entries_under(folder, workspace.competition.names)
        if not files:
            raise UsageError(
                f"there is no entry under {short(folder)}/; name one, as in `kernelrank run entry.py`"
            )
    return read_entries(workspace, files, arguments)


def read_entries(workspace: Workspace, files: Sequence[Path], arguments: Namespace) -> list[Submission]:
    """Read entry files. With no entry named, --task picks among them instead of forcing one task on all."""
    competition = workspace.competition
    task = arguments.task
    if task is not None:
        competition.task(task)
    by_file = _read_files(workspace, files, arguments)
    named_apart = with_distinct_names(_read_namesakes(workspace, files, arguments) | by_file)
    submissions = [named_apart[file] for file in by_file]
    if arguments.entries:
        return submissions
    if task is not None:
        submissions = [submission for submission in submissions if submission.task.name == task]
    if competition.external:
        # Beside problems from elsewhere, submissions/ holds other tasks' entries too.
        submissions = [submission for submission in submissions if submission.names_its_task]
    return submissions


def _read_file(workspace: Workspace, file: Path, arguments: Namespace) -> Submission:
    forced_task = arguments.task if arguments.entries else None
    submission = read_submission(file, workspace.competition, forced_task, arguments.author)
    return dataclasses.replace(submission, author=workspace.remote.author) if workspace.remote else submission


def _read_files(workspace: Workspace, files: Sequence[Path], arguments: Namespace) -> dict[Path, Submission]:
    """Read each file, by its absolute path. One that is refused is left out, unless it alone was named."""
    is_named_alone = bool(arguments.entries) and len(files) == 1
    submissions = {}
    mistyped = 0
    for file in files:
        try:
            submissions[Path(os.path.abspath(file))] = _read_file(workspace, file, arguments)
        except Refused as refusal:
            if is_named_alone:
                raise
            if not isinstance(refusal, UnknownLeaderboard):
                workspace.note(f"Left out the entries for {refusal}")
            elif arguments.entries or not refusal.is_for_other_task:
                workspace.note(f"Left out {short(file)}: {refusal}", once=False)
                mistyped += 1
    if arguments.entries and mistyped and not submissions:
        raise UsageError("none of these entries names a task that can be judged")
    return submissions


def _read_namesakes(
    workspace: Workspace, files: Sequence[Path], arguments: Namespace
) -> dict[Path, Submission]:
    """Read the command's other files that may share a row with these.

    `watch` reads one file at each save, and that must get the name that it had among all of them.
    """
    competition = workspace.competition
    named = [] if arguments.entries else entries_under(workspace.home / "submissions", competition.names)
    for target in arguments.entries:
        with suppress(UsageError):  # an editor may have removed it for a moment
            named += workspace.find([target], arguments.task)
    others = {Path(os.path.abspath(file)) for file in named} - {Path(os.path.abspath(file)) for file in files}
    namesakes = {}
    for file in possible_namesakes(files, sorted(others), competition, arguments.author):
        with suppress(Refused):
            namesakes[file] = _read_file(workspace, file, arguments)
    return namesakes
