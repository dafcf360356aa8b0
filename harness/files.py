"""Writes that a crash or a full disk cannot leave half done, and lines that may be torn all the same."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """Call with the store's lock held: the temporary name is fixed, so kills do not pile them up."""
    temporary = path.with_name(f".{path.name.lstrip('.')}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def replace(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def append_line(path: Path, line: bytes) -> None:
    """A line that an earlier crash tore is ended first, so that it takes no other with it."""
    with path.open("a+b", buffering=0) as file:
        size, rest = file.seek(0, os.SEEK_END), line + b"\n"
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            rest = b"\n" + rest
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def parse_line(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it is torn or not JSON") from None


def skipped(path: Path, number: int, error: ValueError) -> str:
    return f"skipped line {number} of results/{path.name}: {error}"
