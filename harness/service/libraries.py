"""A hash of the installed packages that a submission imports, since its own hash does not cover them."""

import ast
import hashlib
import importlib.machinery
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.model import bundle
from harness.model.submission import Submission

# Every entry leans on these. A record has the version of torch, and an upgrade of it makes no run stale.
_PLATFORM = {"torch", "triton", "numpy", "cuda", "harness"}
_CODE = {".py", ".so", ".cu", ".cuh", ".cpp", ".h", ".hpp", ".ptx"}
# A larger package is not one that someone edits between runs, so its first files stand for it.
_MOST_FILES = 200
_MOST_BYTES = 8 << 20


def libraries_of(submission: Submission) -> str:
    """A hash of the packages that a submission imports by name, as they are now. It is empty for none."""
    files = bundle.split(submission.source)
    beside_it = [*files, *submission.task.format.staged_files(submission.task)]
    provided = {Path(name).parts[0].removesuffix(".py") for name in beside_it if name}
    imported = {name for text in files.values() for name in _imported(text)}
    digest = hashlib.sha256()
    found = False
    for name in sorted(imported - provided - _PLATFORM - sys.stdlib_module_names):
        for content in _contents(name):
            digest.update(content)
            found = True
    return digest.hexdigest()[:16] if found else ""


def _imported(source: str) -> Iterator[str]:
    """The top-level names of the modules that some source imports."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _contents(name: str) -> Iterator[bytes]:
    """The code of an installed package or module, file by file. Nothing is imported."""
    budget_bytes = _MOST_BYTES
    for count, path in enumerate(_files(name)):
        if count == _MOST_FILES or budget_bytes <= 0:
            return
        with suppress(OSError), path.open("rb") as file:
            content = file.read(budget_bytes)
            budget_bytes -= len(content)
            yield content


def _files(name: str) -> Iterator[Path]:
    importlib.invalidate_caches()
    spec = importlib.machinery.PathFinder.find_spec(name, _entries_path())
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        yield Path(str(spec.origin))
        return
    for top in spec.submodule_search_locations:
        for folder, folders, names in os.walk(top):
            folders.sort()
            yield from (Path(folder, it) for it in sorted(names) if Path(it).suffix in _CODE)


def _entries_path() -> list[str]:
    """Where an entry's imports are looked for: as for ours, but not in the folder of the running program."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [*filter(None, given), *sys.path[1:]]
