"""Writing files so that a crash or a full disk leaves none half written, and errors name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Add the path to an OSError. A failed `write`, as on a full disk, has none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def replace(path: Path, content: bytes) -> None:
    """Write a whole file atomically, making its folder if need be."""
    temporary = path.with_name(f".{path.name.lstrip('.')}.{os.getpid()}.tmp")
    try:
        with _naming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def append_line(path: Path, line: bytes) -> None:
    """Append a line, whole or not at all. One that an earlier crash cut short is ended first."""
    with _naming(path), path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        rest = line + b"\n"
        last_line_is_cut = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        if last_line_is_cut:
            rest = b"\n" + rest
        try:
            while rest:
                written = file.write(rest)
                rest = rest[written:]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise
