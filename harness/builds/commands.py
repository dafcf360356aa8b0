"""Running a build's commands side by side. The first to fail ends the others."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")


class CommandFailed(Exception):
    """Its text is what the command printed."""


class Commands:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        most = os.environ.get("MAX_JOBS", "")
        # ninja's default.
        self._turns = threading.Semaphore(max(1, int(most)) if most.isdigit() else (os.cpu_count() or 1) + 2)
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._first_error: BaseException | None = None

    def run(self, command: str | Sequence[str], environment: Mapping[str, str] | None = None) -> str:
        """What it printed. A string is for the shell."""
        with self._turns:
            with self._lock:
                if self._first_error:
                    raise self._first_error
                process = subprocess.Popen(
                    command,
                    shell=isinstance(command, str),
                    cwd=self.folder,
                    env={**os.environ, **(environment or {})},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
                self._running.add(process)
            output = process.communicate()[0].decode(errors="replace")
            with self._lock:
                self._running.remove(process)
        if process.returncode:
            text = command if isinstance(command, str) else " ".join(command)
            raise CommandFailed(f"FAILED with status {process.returncode}: {text}\n{output}")
        return output

    def together(self, jobs: Sequence[Callable[[], _Result]]) -> list[_Result]:
        with ThreadPoolExecutor(max(1, len(jobs))) as pool:
            return list(pool.map(self._guarded, jobs))

    def _guarded(self, job: Callable[[], _Result]) -> _Result:
        try:
            return job()
        except BaseException as error:
            with self._lock:
                self._first_error = self._first_error or error
                for process in self._running:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
            raise self._first_error from None
