"""Taking one task's code out of the two files that it shares with others, until that task opens."""

import ast
import dataclasses
import functools
from collections.abc import Iterable

from harness.formats.fingerprint import bound_names, mentioned_names, reachable, statements_of
from harness.formats.native.code import SHARED_FILES
from harness.model.task import Task

# Entries import these, whether or not a task gives them a meaning of its own.
_ALIASES = ("input_t", "output_t")


def without_code_of(hidden: Iterable[Task], task: Task, shown: Iterable[Task]) -> Task:
    """The task, with files that lack what only the `hidden` tasks need. It works and ranks as before."""
    hidden_names = _names_used_by(other for other in hidden if other.files == task.files)
    if not hidden_names:
        return task
    shown_names = _names_used_by([task, *shown]).union(_ALIASES)
    contents = tuple(task.files[name] for name in SHARED_FILES)
    files = zip(SHARED_FILES, _cut(contents, hidden_names, shown_names), strict=True)
    return dataclasses.replace(task, files={**task.files, **dict(files)})


def _names_used_by(tasks: Iterable[Task]) -> frozenset[str]:
    names: list[str | None] = []
    for task in tasks:
        names += [task.generator, task.reference, task.check, task.work, *task.aliases.values()]
    return frozenset(filter(None, names))


@functools.lru_cache(16)
def _cut(contents: tuple[bytes, ...], hidden: frozenset[str], shown: frozenset[str]) -> tuple[bytes, ...]:
    """Write the files again from their syntax trees, which also drops comments that may tell of a task."""
    by_file = [statements_of(name, content) for name, content in zip(SHARED_FILES, contents, strict=True)]
    statements = [statement for own in by_file for statement in own]
    needed = set(reachable(statements, set(shown)))
    optional = [it for it in statements if it not in needed and not _imports_a_package(it)]
    dropped = set(reachable(statements, set(hidden))).intersection(optional)
    # A helper that no task uses goes too if it names what has gone, or it could fail the import.
    while True:
        gone = {name for statement in dropped for name in bound_names(statement)}
        users = {it for it in optional if it not in dropped and mentioned_names(it) & gone}
        if not users:
            break
        dropped |= users
    texts = ("\n\n".join(ast.unparse(it) for it in own if it not in dropped) for own in by_file)
    return tuple(f"{text}\n".encode() for text in texts)


def _imports_a_package(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module != "task"
    return isinstance(statement, ast.Import)
