"""Locks between runs. The kernel drops them with their process, so `kill -9` leaves none behind."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock

from harness.common.phases import phase

# A function that is told what a long operation is doing now.
Progress = Callable[[str], None]
# A wait is reported again this often, which also shows that the waiting judge has not hung.
_REMINDER_S = 60
# A device that changes hands stands idle for half this long.
_POLL_S = 0.005


class Lock:
    """A lock between processes that reports when it has to wait."""

    def __init__(self, path: Path, waiting: str, progress: Progress) -> None:
        self._lock = filelock.FileLock(path, mode=0o666)
        self._waiting = waiting
        self._progress = progress

    def __enter__(self) -> "Lock":
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def held(self) -> bool:
        return self._lock.is_locked

    def try_acquire(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        return True

    def acquire(self) -> None:
        while not self.try_acquire():
            self._progress(self._waiting)
            with phase("waiting"), suppress(filelock.Timeout):
                self._lock.acquire(timeout=_REMINDER_S, poll_interval=_POLL_S)
                return

    def release(self) -> None:
        self._lock.release(force=True)


def device_lock(unit: str, progress: Progress) -> Lock:
    """The lock that a run holds for all its work on a device, since any would disturb another's timing."""
    # Not $TMPDIR: every user and every checkout on the machine must find the same file.
    folder = Path(os.environ.get("KERNELRANK_LOCKS", "/tmp"))
    return Lock(folder / f"kernelrank-{unit}.lock", "waiting for another run to leave the device", progress)
