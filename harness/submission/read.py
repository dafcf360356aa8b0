"""Making a submission from a file or from text: its source, and which task, author and name it has."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from harness.common import clock
from harness.common.text import printable
from harness.model import bundle
from harness.model.competition import Competition
from harness.model.submission import Submission
from harness.model.task import Task
from harness.submission.archive import unpack
from harness.submission.helpers import Helpers, owns_folder, require_within_limits
from harness.submission.solution import solution_in
from harness.submission.source import Unreadable, read_source, source_from

_NAMED_TASK = re.compile(r"^(?:#|//)!POPCORN[ \t]+leaderboard[ \t]+(\S+)", re.MULTILINE | re.IGNORECASE)


def read_submission(
    file: Path, competition: Competition, task: str | None = None, author: str | None = None
) -> Submission:
    """Read an entry: a file with the helper files that it uses, or a zip of them.

    One that is no program gives a submission with a `problem`, not an error.
    """
    file = Path(os.path.abspath(file))
    folder_task, folder_author = _from_folders(file, competition)
    inside, is_zip = file.is_relative_to(competition.root), file.suffix.lower() == ".zip"
    path, source, problem = file.relative_to(competition.root) if inside else Path(file.name), "", ""
    helpers: Mapping[str, str] = {}
    solution = None
    try:
        with tempfile.TemporaryDirectory() if is_zip else nullcontext() as folder:
            main = unpack(file, Path(folder)) if folder else file
            path, source = path / main.name if is_zip else path, read_source(main)
            provided = (own := _choose_task(competition, task, folder_task, source)[0]).format.staged_files(
                own
            )
            if solution := solution_in(source):
                source = solution.source
            else:
                helpers = Helpers(main, provided, is_zip or owns_folder(file, competition.names)).collect(
                    source
                )
                source = _with_helpers(source, helpers)
    except Unreadable as error:
        problem = str(error)
    chosen, task_from = _choose_task(competition, task, folder_task, source)
    named_by_folder = helpers and owns_folder(file, competition.names) and file.parent.name != folder_author
    name = file.parent.name if named_by_folder else file.stem
    if solution:
        name, folder_author = solution.name, folder_author or solution.author
    return Submission(
        name=printable(name),
        author=printable(folder_author if author is None else author.strip()),
        path=printable(str(path)),
        task=chosen,
        task_from=task_from,
        source="" if problem else source,
        problem=problem,
        submitted_at=clock.now(),
        folder=str(file.parent),
    )


def submission_from_text(
    text: str,
    competition: Competition,
    task: str | None,
    name: str | None,
    author: str,
    helpers: Mapping[str, str] | None = None,
) -> Submission:
    """Make a submission of source text, and that of any helper files.

    With no name it gets one from its hash, and so a row and a build cache of its own.
    """
    content = bundle.join(text, helpers or {}).encode(errors="replace")
    source, problem = _attempt(lambda: _with_helpers(_program_in(text), helpers or {}))
    name = printable(name or f"source-{hashlib.sha256(content).hexdigest()[:12]}")
    chosen, task_from = _choose_task(competition, task, None, source)
    return Submission(
        name, printable(author.strip()), f"{name}.py", chosen, task_from, source, problem, clock.now()
    )


def _program_in(text: str) -> str:
    solution = solution_in(source := source_from(text.encode(errors="replace")))
    return solution.source if solution else source


def _with_helpers(source: str, helpers: Mapping[str, str]) -> str:
    """Add helper files to a source. Those that it holds already, as a stored version does, come first."""
    if not helpers:
        return source
    files = {**helpers, **bundle.split(source)}
    require_within_limits(helpers)
    return source_from(bundle.join(files.pop(bundle.MAIN), files).encode(errors="replace"))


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
    # Elsewhere, `<task>/<author>/` is read in the last two folders, or three for an entry's own.
    depth = 3 if file.name == bundle.MAIN else 2
    for at in range(len(folders) - 1, max(-1, len(folders) - 1 - depth), -1):
        if folders[at] in competition.names:
            return folders[at], "".join(folders[at + 1 : at + 2])
    return None, ""


def _from_source(source: str, competition: Competition) -> tuple[Task, str]:
    found = _NAMED_TASK.search(source)
    if found is None:
        return competition.default_task, "the default"
    # The site had boards such as modal_nvfp4_gemv and final_nvfp4_gemm for the same tasks.
    matches = [name for name in competition.names if found[1] == name or found[1].endswith(f"_{name}")]
    if matches:
        return competition.task(max(matches, key=len)), "the #!POPCORN line"
    return competition.default_task, f"the default, since there is no task {printable(found[1][:80])}"
