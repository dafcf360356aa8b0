"""Finding the entry files that the user means by a path, a glob or a name."""

import difflib
import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from harness.common.errors import UsageError
from harness.model.bundle import MAIN
from harness.submission.archive import is_zip
from harness.submission.helpers import NATIVE_SUFFIXES, helper_files, is_entry, is_solution, owns_folder

# What lies beside entries in a folder without being one. A file that is named outright is always taken.
_OTHER_SUFFIXES = {
    *(".md", ".rst", ".html", ".png", ".log"),
    *(".json", ".jsonl", ".csv", ".yml", ".yaml"),
    *(".pyc", ".so", ".o"),
    *(".bak", ".orig", ".swp", ".kate-swp", ".tmp", ".part", ".crdownload", ".crswap"),
    *NATIVE_SUFFIXES,
}
# What sed and some editors write first, and then rename.
_DRAFT = re.compile(r"sed\w{6}|.*\.tmp\..*")


def find_entries(
    targets: Iterable[str], folders: Sequence[Path], task: str | None, tasks: Collection[str] = ()
) -> list[Path]:
    """The files that `targets` name.

    Each is a file, a folder, a glob, or the bare name of an entry under one of `folders`. `tasks` names
    the folders that everyone's entries share.
    """
    files = []
    for target in targets:
        files += _find_in_any(target, folders, task, tasks)
    distinct = {os.path.abspath(file): file for file in files}
    return list(distinct.values())


def entries_under(folder: Path, tasks: Collection[str] = ()) -> list[Path]:
    """Every entry file in a folder and below it, less helper files, editors' backups and the like."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _may_hold_entries(Path(parent, name))]
        found += [Path(parent, name) for name in names]
    return _without_helpers(sorted(filter(_may_be_entry, found)), tasks)


def _may_hold_entries(folder: Path) -> bool:
    # Stored sources are not entries, wherever the results are kept.
    return not _is_clutter(folder.name) and not (folder / "runs.jsonl").exists()


def _without_helpers(files: list[Path], tasks: Collection[str]) -> list[Path]:
    """Drop the files that entries use, and those with no kernel that lie in an entry's own folder.

    Any other file with no `custom_kernel` stays, so that its author is told so.
    """
    mains = {file for file in files if owns_folder(file, tasks)}
    without_kernel = {file for file in files if file not in mains and not is_zip(file) and not is_entry(file)}
    with_kernel = {file for file in files if file not in without_kernel}
    # Only a submission.py may use a file that has a kernel, so among such files the others need no look.
    entries = with_kernel if without_kernel else mains
    used = {helper for entry in entries for helper in helper_files(entry, tasks)}
    own_folders = {main.parent for main in mains}
    unused_in_own_folder = {file for file in without_kernel if own_folders.intersection(file.parents)}
    return [file for file in files if file not in used and file not in unused_in_own_folder]


def _find_in_any(
    target: str, folders: Sequence[Path], task: str | None, tasks: Collection[str]
) -> list[Path]:
    """Look for a target with each folder of submissions in turn."""
    errors = []
    for folder in folders:
        try:
            return _find(target, folder, task, tasks)
        except UsageError as error:
            errors.append(error)
    raise max(errors, key=lambda error: len(str(error)))  # the one with a hint


def _find(target: str, submissions: Path, task: str | None, tasks: Collection[str]) -> list[Path]:
    if not target:
        raise UsageError("the entry's name is empty")
    for path in (os.path.expanduser(target), os.path.join(submissions, target)):
        if os.path.isfile(path):
            return [Path(path)]
        if os.path.isdir(path):
            found = entries_under(Path(path), tasks)
            if not found:
                raise UsageError(f"the folder {target} holds no entry")
            return found
        found = _find_by_glob(path, tasks)
        if found:
            return found
    return _find_by_name(target, entries_under(submissions, tasks), task)


def _find_by_glob(pattern: str, tasks: Collection[str]) -> list[Path]:
    found = []
    for match in map(Path, sorted(glob.glob(pattern, recursive=True))):
        if _may_be_entry(match):
            found.append(match)
        else:
            found += entries_under(match, tasks)
    return _without_helpers(found, tasks)


def _find_by_name(name: str, known: Sequence[Path], task: str | None) -> list[Path]:
    """Find the entries that a name such as `fast` or `ada/fast` is short for, preferring those of `task`."""
    parts = Path(name).parts

    def is_named(path: Path) -> bool:
        return path.parts[-len(parts) :] == parts

    named = [file for file in known if is_named(file) or is_named(file.with_suffix(""))]
    if not named:
        named = [file for file in known if file.name == MAIN and is_named(file.parent)]
    if not named:
        close = difflib.get_close_matches(Path(name).stem, {file.stem for file in known}, 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise UsageError(f"no file, folder or entry under submissions/ matches {name}{hint}")
    if not task:
        return named
    # The folder of a task such as `add.gpumode` may be called `add`.
    task_folders = {task, task.rpartition(".")[0]}
    return [file for file in named if task_folders.intersection(file.parts)] or named


def _is_clutter(name: str) -> bool:
    return (
        name.startswith((".", "__", "#"))
        or name.endswith(("~", "___", ":Zone.Identifier"))
        or bool(_DRAFT.fullmatch(name))
    )


def _may_be_entry(path: Path) -> bool:
    if not path.is_file() or _is_clutter(path.name):
        return False
    return path.suffix.lower() not in _OTHER_SUFFIXES or is_solution(path)
