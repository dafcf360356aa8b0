"""Making a submission from a file or from text: its source, and which task, author and name it has."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.common import clock
from harness.common.text import printable
from harness.formats.sol_execbench.solution import Solution, solution_in
from harness.model import bundle
from harness.model.competition import Competition
from harness.model.submission import Submission
from harness.submission.archive import is_zip, unpack
from harness.submission.helpers import Helpers, owns_folder, require_within_limits
from harness.submission.naming import entry_name, folder_names
from harness.submission.source import SIZE_LIMIT_BYTES, Unreadable, read_source, source_from
from harness.submission.task_choice import UnknownLeaderboard, choose_task, default_choice


def read_submission(
    file: Path, competition: Competition, task: str | None = None, author: str | None = None
) -> Submission:
    """Read an entry as it is now: a file with the helper files that it uses, or a zip of them.

    A file that is no program gives a submission with a `problem`, not an error. Raises Refused if the file
    is for a task that cannot be judged, or that does not exist.
    """
    file = Path(os.path.abspath(file))
    by_folders = folder_names(file, competition)
    path = _recorded_path(file, competition)
    source = ""
    problem = ""
    helpers: Mapping[str, str] = {}
    solution = None
    try:
        with _main_file(file) as main:
            source = read_source(main)
            if is_zip(file):
                path /= main.name
            solution = _solution_in(source, Helpers(main).read_if_there)
            if solution:
                source = bundle.join(solution.main, solution.helpers)
            else:
                chosen = choose_task(competition, source, task, by_folders.task, file.parent).task
                has_own_folder = is_zip(file) or owns_folder(file, competition.names)
                helpers = Helpers(main, chosen.format.staged_files(chosen), has_own_folder).collect(source)
                source = _with_helpers(source, helpers)
    except Unreadable as error:
        problem = str(error)
    choice = choose_task(competition, source, task, by_folders.task, file.parent)

    if solution:
        name = solution.name
        usual_author = by_folders.author or solution.author
    else:
        name = entry_name(file, competition, has_helpers=bool(helpers))
        usual_author = by_folders.author
    return Submission(
        name=printable(name),
        author=printable(usual_author if author is None else author.strip()),
        path=printable(str(path)),
        task=choice.task,
        task_from=choice.rule,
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

    With no name it gets one from its hash, and so a row and a build cache of its own. Whatever is wrong
    with the text becomes the submission's `problem`, so that one text cannot end a program's batch.
    """
    helpers = helpers or {}
    if not name:
        content = bundle.join(text, helpers).encode(errors="replace")
        name = f"source-{hashlib.sha256(content).hexdigest()[:12]}"
    problem = ""
    try:
        source = _with_helpers(_program_in(text), helpers)
    except Unreadable as error:
        source = ""
        problem = str(error)
    try:
        choice = choose_task(competition, source, task)
    except UnknownLeaderboard as error:
        choice = default_choice(competition)
        source = ""
        problem = str(error)
    return Submission(
        name=printable(name),
        author=printable(author.strip()),
        path=f"{printable(name)}.py",
        task=choice.task,
        task_from=choice.rule,
        source=source,
        problem=problem,
        submitted_at=clock.now(),
    )


def task_by_folder(file: Path, competition: Competition) -> str | None:
    """The task that a file's folders name, if they name one."""
    name = folder_names(file, competition).task
    return None if name is None else competition.task(name).name


def _recorded_path(file: Path, competition: Competition) -> Path:
    """The path that a record shows. It tells nothing of the folders outside the competition."""
    if file.is_relative_to(competition.root):
        return file.relative_to(competition.root)
    return Path(file.name)


@contextmanager
def _main_file(file: Path) -> Iterator[Path]:
    """Give an entry's main file. A zip is unpacked for as long as the block lasts."""
    if is_zip(file):
        with tempfile.TemporaryDirectory() as folder:
            yield unpack(file, Path(folder))
    else:
        yield file


def _program_in(text: str) -> str:
    source = source_from(text.encode(errors="replace"))
    solution = _solution_in(source)
    return bundle.join(solution.main, solution.helpers) if solution else source


def _solution_in(source: str, read_beside: Callable[[str], str | None] | None = None) -> Solution | None:
    """Read a source that is a solution in SOL-ExecBench's JSON. Raises Unreadable."""
    try:
        return solution_in(source, require_within_limits, read_beside)
    except ValueError as error:
        raise Unreadable(str(error)) from None


def _with_helpers(source: str, helpers: Mapping[str, str]) -> str:
    """Add helper files to a source. Those that it holds already, as a stored version does, come first."""
    if not helpers:
        return source
    require_within_limits(helpers)
    files = {**helpers, **bundle.split(source)}
    main = files.pop(bundle.MAIN)
    joined = bundle.join(main, files).encode(errors="replace")
    if len(joined) > SIZE_LIMIT_BYTES:
        raise Unreadable(
            f"it and its helper files come to {len(joined):,} bytes, counting 2 for each line of a helper; "
            "the limit is 1 MB in all"
        )
    return source_from(joined)
