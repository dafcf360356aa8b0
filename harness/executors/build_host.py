"""One machine's means of building entries ahead. Its builds cannot open a GPU, and leave the judges cores."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import psutil

from harness.common.errors import MachineError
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


class BuildHost(Protocol):
    """Compiles entries into one machine's caches. Several threads may call it at once."""

    at_once: int  # how many builds fit there
    leaves_cores: bool  # whether its judges have cores that no build may use

    def build(self, submission: Submission, options: Options, target: BuildTarget) -> bool:
        """Build an entry, and return whether its import failed."""

    def precompile(self, task: Task, target: BuildTarget) -> None:
        """Precompile the headers that most builds share."""

    def close(self) -> None:
        """End the builds."""


# Takes a host's name and its number of judges of GPUs. Gives None if nothing is to be built ahead there.
OpenHost = Callable[[str, int], BuildHost | None]


class LocalBuildHost:
    """The `BuildHost` of the machine that this runs on. It has a fork server of its own."""

    def __init__(
        self, competition: Competition, hidden: Sequence[Path], at_once: int | None, gpu_judges: int
    ) -> None:
        self._competition = competition
        self._hidden = hidden
        self.at_once = at_once or _builds_that_fit()
        cores = sorted(os.sched_getaffinity(0))
        kept = gpu_judges * _CORES_A_JUDGE
        builds_have_half = len(cores) >= 2 * kept
        self.leaves_cores = self.at_once > 1 and kept > 0 and builds_have_half
        self._cores = cores[kept:] if self.leaves_cores else cores
        self._lock = threading.Lock()
        self._launcher: Launcher | None = None
        self._is_closed = False

    def build(self, submission: Submission, options: Options, target: BuildTarget) -> bool:
        return compile_only(self._open(), submission, options, target, lambda step: None).import_has_failed

    def precompile(self, task: Task, target: BuildTarget) -> None:
        precompile_bindings(self._open(), task, target)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._launcher:
                self._launcher.close()

    def _open(self) -> Launcher:
        with self._lock:
            if self._is_closed:
                raise MachineError("the builds have been ended")
            if self._launcher is None:
                self._launcher = Launcher(self._competition, ForkServer(self._cores), self._hidden)
            return self._launcher


def on_this_machine(competition: Competition, hidden: Sequence[Path], at_once: int | None) -> OpenHost:
    """Build here, for judges that are all here."""
    return lambda name, gpu_judges: LocalBuildHost(competition, hidden, at_once, gpu_judges)


def nowhere(name: str, gpu_judges: int) -> None:
    """Build nothing ahead, so that each entry is built in its own run."""


def _builds_that_fit() -> int:
    cores = len(os.sched_getaffinity(0))
    free_bytes = psutil.virtual_memory().available
    return max(1, min(cores // _CORES_A_BUILD, int(free_bytes / _BYTES_A_BUILD)))
