"""Writes the page to its file, refusing to overwrite a file that holds something else."""

import codecs
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from harness.common.errors import UsageError


def require_writable(path: Path) -> None:
    try:
        problem = _problem(path)
    except OSError as error:
        problem = error.strerror or str(error)
    if problem:
        raise _cannot_write(path, problem)


def write_page(path: Path, page: str) -> None:
    require_writable(path)
    try:
        _replace(Path(os.path.realpath(path)), page.encode())
    except OSError as error:
        raise _cannot_write(path, error.strerror or str(error)) from None


def _cannot_write(path: Path, problem: str) -> UsageError:
    return UsageError(f"cannot write the page to {path}: {problem}; name another file, such as report.html")


def _problem(path: Path) -> str:
    if path.is_dir():
        return "it is a folder"
    if any(parent.is_file() for parent in path.parents):
        return "a part of its path is a file, not a folder"
    if path.exists() and not (path.is_file() and _holds_a_page(path)):
        return "it holds something other than a page, which would be lost"
    if path.suffix.lower() not in (".html", ".htm"):
        return "its name does not end in .html"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    return ""


def _holds_a_page(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()
    return not start or start.startswith(b"<")


def _replace(path: Path, content: bytes) -> None:
    """Replace a file atomically.

    The store's lock does not cover this file, so each writer has a temporary file of its own.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
