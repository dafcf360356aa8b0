"""The limit on what an entry writes to its folders in one run."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# Several times what a build with CUTLASS needs.
_MOST_BYTES = 8 * 10**9
_MOST_FILES = 200_000
_BLOCK_BYTES = 512


class DiskLimit:
    """Watches the disk's free space, which is cheap, and counts the entry's files only once much has gone."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._at_start = os.statvfs(folders[0])
        self._most_bytes = min(_MOST_BYTES, self._at_start.f_bavail * self._at_start.f_frsize // 2)

    def excess(self) -> str | None:
        """Say which limit the entry has exceeded, or return None."""
        try:
            now = os.statvfs(self._folders[0])
            lost_bytes = (self._at_start.f_bavail - now.f_bavail) * now.f_frsize
            if lost_bytes <= self._most_bytes and self._at_start.f_favail - now.f_favail <= _MOST_FILES:
                return None
            sizes = {(file.st_dev, file.st_ino): file.st_blocks * _BLOCK_BYTES for file in self._files()}
        except FileNotFoundError:
            return None
        except (OSError, RecursionError):
            return "hid some of its files while the disk was filling up"
        if len(sizes) > _MOST_FILES:
            return f"made more than the limit of {_MOST_FILES:,} files"
        if sum(sizes.values()) > self._most_bytes:
            whose = ", which is half of what was free" if self._most_bytes < _MOST_BYTES else ""
            return f"wrote more than the limit of {self._most_bytes / 1e9:.3g} GB to the disk{whose}"
        return None

    def _files(self) -> Iterator[os.stat_result]:
        for folder in self._folders:
            yield from _files_under(folder)
        disk = os.stat(self._folders[0]).st_dev
        for process in psutil.Process().children(recursive=True):
            for descriptor in Path(f"/proc/{process.pid}/fd").glob("*"):
                with suppress(OSError):
                    file = descriptor.stat()
                    is_deleted = stat.S_ISREG(file.st_mode) and not file.st_nlink
                    if is_deleted and file.st_dev == disk:
                        yield file


def _files_under(folder: str) -> Iterator[os.stat_result]:
    with suppress(FileNotFoundError):
        for entry in list(os.scandir(folder)):
            with suppress(FileNotFoundError):  # a compiler's temporary file
                yield entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                yield from _files_under(entry.path)
