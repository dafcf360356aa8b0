"""Detects when entry files are saved.

It polls paths rather than watching inodes. So it sees a save that renames a new file over the old one, and
works on network mounts, where inotify reports nothing.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

# A file's inode, its size, and the times of its last changes.
_Signature = tuple[int, int, int, int]

# A file that has stayed the same for this long has been written in full.
_POLL_S = 0.05
# Among thousands of files, scanning must still leave the core mostly idle.
_IDLE_FACTOR = 5


class Saves:
    """Watches a changing set of files for completed saves."""

    def __init__(self, list_files: Callable[[], Iterable[Path]]) -> None:
        self._list_files = list_files
        self._seen = self._scan()
        self._reported = dict(self._seen)

    def poll(self) -> list[Path]:
        """Wait briefly, then return the files that have changed and since stopped changing."""
        time.sleep(max(_POLL_S, _IDLE_FACTOR * self._scan_s))
        before = self._seen
        self._seen = self._scan()
        saved = {
            file: signature
            for file, signature in self._seen.items()
            if signature == before.get(file) and signature != self._reported.get(file)
        }
        self._reported |= saved
        return list(saved)

    def _scan(self) -> dict[Path, _Signature]:
        started = time.monotonic()
        found = {}
        for file in self._list_files():
            with suppress(OSError):  # it is being renamed
                status = file.stat()
                if status.st_size:  # an editor empties a file before it writes
                    found[file] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self._scan_s = time.monotonic() - started
        return found
