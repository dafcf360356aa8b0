"""What an entry is called, and the task and the author that its folders give it."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.common.text import printable
from harness.model import bundle
from harness.model.competition import Competition
from harness.model.submission import EntryKey, Submission
from harness.submission.helpers import is_shared_folder

# GPU MODE calls every entry's file this, so it says nothing of which entry a file is.
_GENERIC_STEM = Path(bundle.MAIN).stem


class FolderNames(NamedTuple):
    """The task and the author that `submissions/<task>/<author>/` gives. Either may be missing."""

    task: str | None = None
    author: str = ""


def folder_names(file: Path, competition: Competition) -> FolderNames:
    """Read a file's task and author from the folders that it lies in."""
    folders = file.parent.parts
    tasks = competition.names
    below = _below_submissions(folders)
    if below and below[0] in tasks:
        return _task_and_author(below)
    if below and file.is_relative_to(competition.root / "submissions"):
        task = next((name for name in below if name in tasks), None)
        return FolderNames(task, author=below[0])
    # Elsewhere, `<task>/<author>/` is read in the last two folders, or three for an entry's own.
    most_folders = 3 if file.name == bundle.MAIN else 2
    for count in range(1, min(most_folders, len(folders)) + 1):
        if folders[-count] in tasks:
            return _task_and_author(folders[-count:])
    return FolderNames()


def _below_submissions(folders: Sequence[str]) -> Sequence[str]:
    """The folders after the last one that is called `submissions`. Empty if none is called that."""
    for index in reversed(range(len(folders))):
        if folders[index] == "submissions":
            return folders[index + 1 :]
    return ()


def _task_and_author(folders: Sequence[str]) -> FolderNames:
    author = folders[1] if len(folders) > 1 else ""
    return FolderNames(folders[0], author)


def entry_name(file: Path, competition: Competition, has_helpers: bool = False) -> str:
    """The name of the entry in a file: the file's own name, or its folder's for `alice/submission.py`."""
    folder = file.parent
    if file.stem != _GENERIC_STEM or not folder.name:
        return file.stem
    if is_shared_folder(folder, competition.names) or folder.name == folder_names(file, competition).author:
        return file.stem
    if has_helpers and file.name == bundle.MAIN:
        return folder.name
    is_working_folder = folder in (competition.root, Path.cwd())
    return file.stem if is_working_folder else folder.name


def possible_namesakes(
    files: Collection[Path], others: Collection[Path], competition: Competition, author: str | None
) -> list[Path]:
    """Those of `others` that may have the author and the name of one of `files`, going by paths alone."""

    def authors_and_names(file: Path) -> set[tuple[str, str]]:
        file = Path(os.path.abspath(file))
        own_author = folder_names(file, competition).author if author is None else author
        return {(own_author, entry_name(file, competition, has_helpers)) for has_helpers in (False, True)}

    if not others:
        return []
    wanted = {pair for file in files for pair in authors_and_names(file)}
    return [other for other in others if authors_and_names(other) & wanted]


def with_distinct_names(submissions: Mapping[Path, Submission]) -> dict[Path, Submission]:
    """Rename the files that would share a row, so that `a/fast.py` and `b/fast.py` are a/fast and b/fast."""
    files_by_row: dict[EntryKey, list[Path]] = defaultdict(list)
    for file, submission in submissions.items():
        files_by_row[submission.row].append(file)
    taken = {row for row, files in files_by_row.items() if len(files) == 1}
    renamed = dict(submissions)
    for (task, author, _), files in files_by_row.items():
        if len(files) == 1:
            continue
        for names in _longer_names(files):
            rows = {(task, author, name) for name in names}
            if len(rows) == len(files) and rows.isdisjoint(taken):
                break
        taken |= rows
        for file, name in zip(files, names, strict=True):
            renamed[file] = dataclasses.replace(submissions[file], name=name)
    return renamed


def _longer_names(files: Sequence[Path]) -> Iterator[list[str]]:
    """Yield ways to name these files by their paths, the shortest first. The last is their whole paths."""
    paths = [Path(os.path.abspath(file)) for file in files]
    common = os.path.commonpath([path.parent for path in paths])
    relative = [path.relative_to(common) for path in paths]
    without_suffix = [path.with_name(path.stem) for path in relative]
    # Commands that look an entry up take `.py` off the name, so a name keeps only other suffixes.
    without_py = [path.with_name(path.stem) if path.suffix == ".py" else path for path in relative]
    most_parts = max(2, *(len(path.parts) for path in relative))
    for spellings in (without_suffix, without_py, relative):
        for count in range(2, most_parts + 1):
            yield [printable("/".join(path.parts[-count:])) for path in spellings]
    yield [printable(str(path)) for path in paths]
