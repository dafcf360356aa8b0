"""Building a batch's entries in the background, while the judges go on.

These builds cannot open a GPU, and leave some cores to the judges. One that fails leaves its error in the
cache, for the entry's own run to report.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from harness.common.errors import MachineError, UsageError
from harness.executors.work import BuildAhead
from harness.launch.compile_only import BuildTarget, compile_only
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher
from harness.launch.precompile import precompile_bindings
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task

# A build with torch's headers keeps two or three compilers busy, and each takes up to 2 GB.
_CORES_A_BUILD = 2
_BYTES_A_BUILD = 6e9
# One for the judge, and one for its worker. A second judge mostly waits.
_CORES_A_JUDGE = 2
_TIDYING_S = 2


class Builder:
    """Compiles entries into their caches, up to `at_once` at a time, from a fork server of its own."""

    def __init__(self, competition: Competition, hidden: Sequence[Path], at_once: int | None) -> None:
        self._competition = competition
        self._hidden = hidden
        self.at_once = at_once or _builds_that_fit()
        # With one at a time nothing is built here, and this may be a cluster's client on any system.
        self._cores = sorted(os.sched_getaffinity(0)) if self.at_once > 1 else []
        self._launcher: Launcher | None = None
        self._has_precompiled = False
        self._running: set[threading.Event] = set()
        # Whether the judges have cores that no build may use. If not, none judges while a build runs.
        self.leaves_cores = False

    @property
    def running(self) -> int:
        return len(self._running)

    def share_host(self, judges: int, device_kind: str) -> None:
        """Set cores aside for this many judges of GPUs, if the builds would still have half."""
        kept = judges * _CORES_A_JUDGE
        if device_kind == "cuda" and len(self._cores) >= 2 * kept:
            self.leaves_cores = True
            self._cores = self._cores[kept:]

    def open(self, find_target: Callable[[], BuildTarget]) -> None:
        """Get ready to build, if this has not been done."""
        if self._launcher is None:
            self._target = find_target()
            self._launcher = Launcher(self._competition, ForkServer(self._cores), self._hidden)

    def start(self, submission: Submission, options: Options, wake: Callable[[], None]) -> BuildAhead:
        """Start a build. When it ends, however it went, `wake` is called."""
        build = BuildAhead()

        def compile_entry(launcher: Launcher) -> None:
            compiled = compile_only(launcher, submission, options, self._target, lambda step: None)
            build.import_has_failed = compiled.import_has_failed

        self._in_background(compile_entry, build.ended, wake)
        return build

    def precompile(self, task: Task, wake: Callable[[], None]) -> None:
        """Start on the headers that most builds share, unless that has been done."""
        if not self._has_precompiled:
            self._has_precompiled = True
            job = functools.partial(precompile_bindings, task=task, target=self._target)
            self._in_background(job, threading.Event(), wake)

    def _in_background(
        self, job: Callable[[Launcher], None], ended: threading.Event, wake: Callable[[], None]
    ) -> None:
        launcher = self._launcher
        assert launcher is not None

        def run() -> None:
            try:
                with suppress(OSError, MachineError, UsageError):  # a run will meet these, and report them
                    job(launcher)
            finally:
                self._running.remove(ended)
                ended.set()
                wake()

        self._running.add(ended)
        threading.Thread(target=run, daemon=True).start()

    def close(self) -> None:
        """End the builds, and give them a moment to tidy their folders."""
        if self._launcher:
            self._launcher.close()
            self._launcher = None
        deadline = time.monotonic() + _TIDYING_S
        for ended in self._running.copy():
            ended.wait(max(0, deadline - time.monotonic()))


def _builds_that_fit() -> int:
    cores = len(os.sched_getaffinity(0))
    free_bytes = psutil.virtual_memory().available
    return max(1, min(cores // _CORES_A_BUILD, int(free_bytes / _BYTES_A_BUILD)))
