"""Writes that a crash cannot leave half done."""

import os
from pathlib import Path


def replace(path: Path, content: bytes) -> None:
    """Call with the store's lock held: the temporary name is fixed, so kills do not pile them up."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def append_line(path: Path, line: bytes) -> None:
    """A line that an earlier crash tore is ended first, so that it takes no other with it."""
    with path.open("a+b") as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                line = b"\n" + line
        file.write(line + b"\n")
        file.flush()
        os.fsync(file.fileno())
