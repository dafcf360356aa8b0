"""From what the user typed to entry files."""

import difflib
import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from harness.common.errors import UsageError
from harness.model.bundle import MAIN
from harness.submission.helpers import NATIVE_SUFFIXES, helper_files, is_entry, owns_folder

# What lies beside entries in a folder without being one. A file that is named outright is always taken.
_NOT_ENTRIES = {".md", ".rst", ".json", ".csv", ".yml", ".yaml", ".log", ".png", ".pyc", ".so", ".o"}
_NOT_ENTRIES |= {".html", ".jsonl", ".bak", ".orig", ".swp", ".tmp", ".part", ".crdownload", ".crswap"}
_NOT_ENTRIES |= {".kate-swp", *NATIVE_SUFFIXES}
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
        errors = []
        for folder in folders:
            try:
                files += _find(target, folder, task, tasks)
                break
            except UsageError as error:
                errors.append(error)
        else:
            raise max(errors, key=lambda error: len(str(error)))  # the one with a hint
    return list({os.path.abspath(file): file for file in files}.values())


def entries_under(folder: Path, tasks: Collection[str] = ()) -> list[Path]:
    """Every entry file in a folder and below it, less helper files, editors' backups and the like."""
    found = []
    for parent, folders, names in os.walk(folder):
        # Stored sources are not entries, wherever the results are kept.
        folders[:] = [n for n in folders if not (_is_clutter(n) or Path(parent, n, "runs.jsonl").exists())]
        found += [Path(parent, name) for name in names]
    return _without_helpers(sorted(filter(_is_entry, found)), tasks)


def _without_helpers(files: list[Path], tasks: Collection[str]) -> list[Path]:
    """A file with no `custom_kernel` stays, to be told so, unless an entry uses it or has its folder."""
    mains = {file for file in files if owns_folder(file, tasks)}
    others = {
        file for file in files if file not in mains and file.suffix.lower() != ".zip" and not is_entry(file)
    }
    folders = {main.parent for main in mains}
    users = [file for file in files if file not in others] if others else mains
    used = {helper for entry in users for helper in helper_files(entry, tasks)}
    return [f for f in files if f not in used and not (f in others and folders.intersection(f.parents))]


def _find(target: str, submissions: Path, task: str | None, tasks: Collection[str]) -> list[Path]:
    if not target:
        raise UsageError("the entry's name is empty")
    for path in (os.path.expanduser(target), os.path.join(submissions, target)):
        if os.path.isfile(path):
            return [Path(path)]
        if os.path.isdir(path):
            if found := entries_under(Path(path), tasks):
                return found
            raise UsageError(f"the folder {target} holds no entry")
        matches = map(Path, sorted(glob.glob(path, recursive=True)))
        found = [
            file for match in matches for file in entries_under(match, tasks) or filter(_is_entry, [match])
        ]
        if found := _without_helpers(found, tasks):
            return found

    known = entries_under(submissions, tasks)
    parts = Path(target).parts
    named = [f for f in known if parts in (f.parts[-len(parts) :], f.with_suffix("").parts[-len(parts) :])]
    named = named or [f for f in known if f.name == MAIN and parts == f.parent.parts[-len(parts) :]]
    if named:
        return [file for file in named if task and {task, task.rpartition(".")[0]} & {*file.parts}] or named
    close = difflib.get_close_matches(Path(target).stem, {file.stem for file in known}, 1)
    hint = f"; did you mean {close[0]}?" if close else ""
    raise UsageError(f"no file, folder or entry under submissions/ matches {target}{hint}")


def _is_clutter(name: str) -> bool:
    return (
        name.startswith((".", "__", "#"))
        or name.endswith(("~", "___", ":Zone.Identifier"))
        or bool(_DRAFT.fullmatch(name))
    )


def _is_entry(path: Path) -> bool:
    return path.is_file() and not _is_clutter(path.name) and path.suffix.lower() not in _NOT_ENTRIES
