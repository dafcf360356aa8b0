"""Making a submission from a file or from text: its source, and which task, author and name it has."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from harness import clock
from harness.model.competition import Competition
from harness.model.submission import Submission
from harness.model.task import Task
from harness.submission.source import Unreadable, read_source, source_from
from harness.text import printable

_NAMED_TASK = re.compile(r"^(?:#|//)!POPCORN[ \t]+leaderboard[ \t]+(\S+)", re.MULTILINE | re.IGNORECASE)


def read_submission(
    file: Path, competition: Competition, task: str | None = None, author: str | None = None
) -> Submission:
    """Read an entry file. One that is no program gives a submission with a `problem`, not an error."""
    file = Path(os.path.abspath(file))
    source, problem = _attempt(lambda: read_source(file))
    folder_task, folder_author = _from_folders(file, competition)
    chosen, task_from = _choose_task(competition, task, folder_task, source)
    inside = file.is_relative_to(competition.root)
    return Submission(
        name=printable(file.stem),
        author=printable(folder_author if author is None else author.strip()),
        path=printable(str(file.relative_to(competition.root)) if inside else file.name),
        task=chosen,
        task_from=task_from,
        source=source,
        problem=problem,
        submitted_at=clock.now(),
        folder=str(file.parent),
    )


def submission_from_text(
    text: str, competition: Competition, task: str | None, name: str | None, author: str
) -> Submission:
    """Make a submission of source text.

    With no name it gets one from its hash, and so a row and a build cache of its own.
    """
    content = text.encode(errors="replace")
    source, problem = _attempt(lambda: source_from(content))
    name = printable(name or f"source-{hashlib.sha256(content).hexdigest()[:12]}")
    chosen, task_from = _choose_task(competition, task, None, source)
    return Submission(
        name, printable(author.strip()), f"{name}.py", chosen, task_from, source, problem, clock.now()
    )


def _attempt(read: Callable[[], str]) -> tuple[str, str]:
    try:
        return read(), ""
    except Unreadable as error:
        return "", str(error)


def _choose_task(
    competition: Competition, named: str | None, by_folder: str | None, source: str
) -> tuple[Task, str]:
    if named is not None:
        return competition.task(named), "--task"
    if by_folder is not None:
        return competition.task(by_folder), "the folder's name"
    return _from_source(source, competition)


def task_by_folder(file: Path, competition: Competition) -> str | None:
    """The task that a file's folders name, if they name one."""
    name = _from_folders(file, competition)[0]
    return name and competition.task(name).name


def _from_folders(file: Path, competition: Competition) -> tuple[str | None, str]:
    """The task and the author that `submissions/<task>/<author>/` gives. Either may be missing."""
    folders = file.parent.parts
    if "submissions" in folders:
        below = folders[len(folders) - folders[::-1].index("submissions") :]
        if below and below[0] in competition.names:
            return below[0], "".join(below[1:2])
        if file.is_relative_to(competition.root / "submissions") and below:
            return next((name for name in below if name in competition.names), None), below[0]
    return (file.parent.name if file.parent.name in competition.names else None), ""


def _from_source(source: str, competition: Competition) -> tuple[Task, str]:
    found = _NAMED_TASK.search(source)
    if found is None:
        return competition.default_task, "the default"
    # The site had boards such as modal_nvfp4_gemv and final_nvfp4_gemm for the same tasks.
    matches = [name for name in competition.names if found[1] == name or found[1].endswith(f"_{name}")]
    if matches:
        return competition.task(max(matches, key=len)), "the #!POPCORN line"
    return competition.default_task, f"the default, since there is no task {printable(found[1][:80])}"
