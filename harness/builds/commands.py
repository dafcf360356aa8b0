"""Runs a build's commands in parallel. The first to fail kills the others."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")
# As the shell, gcc and nvcc tell of it.
WAS_KILLED = re.compile(r"FAILED with status (-9|137):|Killed signal terminated|died due to signal 9")


class CommandFailed(Exception):
    """A build command failed. The message holds what the command printed."""


class Commands:
    """Runs commands in a build folder, at most MAX_JOBS at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        max_jobs = os.environ.get("MAX_JOBS", "")
        ninja_default = (os.cpu_count() or 1) + 2
        self._slots = threading.Semaphore(max(1, int(max_jobs)) if max_jobs.isdigit() else ninja_default)
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._first_error: BaseException | None = None
        self._attempts: list[Commands] = []

    def attempt(self) -> "Commands":
        """Make commands whose failure does not end these, though a failure of these ends them."""
        attempt = Commands(self.folder)
        with self._lock:
            attempt._slots = self._slots
            attempt._first_error = self._first_error
            self._attempts.append(attempt)
        return attempt

    def run(self, command: str | Sequence[str], environment: Mapping[str, str] | None = None) -> str:
        """Run a command and return what it printed. A string is run by the shell.

        One that is killed from outside, as when memory runs out, gets a second try. The queue cannot give it
        that, since no judge believes a worker that blames the machine.
        """
        try:
            return self._run_once(command, environment)
        except CommandFailed as failure:
            if self._first_error or not WAS_KILLED.search(str(failure)):
                raise
        return self._run_once(command, environment)

    def _run_once(self, command: str | Sequence[str], environment: Mapping[str, str] | None) -> str:
        with self._slots:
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
        """Run `jobs` in parallel and return their results, or raise the first error."""
        with ThreadPoolExecutor(max(1, len(jobs))) as pool:
            return list(pool.map(self._run_job, jobs))

    def _run_job(self, job: Callable[[], _Result]) -> _Result:
        try:
            return job()
        except BaseException as error:
            raise self._fail(error) from None

    def _fail(self, error: BaseException) -> BaseException:
        """Kill all that is running, and return the first error."""
        with self._lock:
            self._first_error = self._first_error or error
            for process in self._running:
                with suppress(OSError):  # it has ended, or a sandbox with no namespaces leaves it to end
                    os.killpg(process.pid, signal.SIGKILL)
            for attempt in self._attempts:
                attempt._fail(error)
            return self._first_error
