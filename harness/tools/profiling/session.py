"""Running an entry in a confined worker under a tool, and reading the files that the tool leaves."""

import dataclasses
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.common.locks import Progress, device_lock
from harness.launch.budget import Budget, budgets, setup_budget
from harness.launch.launcher import Launcher
from harness.launch.process import WorkerProcess, blame_missing_feature
from harness.launch.staging import EntryFolder
from harness.model.job import Options
from harness.model.sandbox_layers import SECCOMP
from harness.model.submission import Submission
from harness.model.task import Shape, Shapes, shape_label
from harness.model.verdict import Failure, Verdict

if TYPE_CHECKING:  # it imports torch, and results are unpickled in a process without that
    from harness.device.base import Device

_LARGEST_FILE_BYTES = 1 << 30


@dataclass(frozen=True)
class Subject:
    """The entry to be profiled, and where to run it."""

    launcher: Launcher
    device: "Device"
    submission: Submission
    options: Options
    progress: Progress

    @property
    def shapes(self) -> Shapes:
        return self.options.shapes(self.submission.task, self.device.kind)


@dataclass(frozen=True)
class Tool:
    """A program that starts the worker and watches it. With no command, the worker runs by itself."""

    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadedEntry:
    """An entry that is loaded, and ready to be called."""

    worker: WorkerProcess
    build: Budget
    later: Budget
    progress: Progress

    def call(self, shape: Shape, first: bool, marked: bool = False) -> None:
        """Call the entry once. Nsight Compute looks only at a call that is `marked`."""
        self.progress(f"calling it at {shape_label(shape)}")
        budget = self.build if first or marked else self.later
        try:
            self.worker.ask("profile_call", budget, shape=shape, marked=marked)
        except Failure as failure:
            raise failure.with_reason(f"at {shape_label(shape)}: {failure.reason}") from None


@dataclass(frozen=True)
class ToolOutcome:
    """How the worker ended, and the folder that it ran in."""

    stage: Path
    failure: Failure | None
    sandbox: list[str] | None
    log: str

    def read(self, name: str) -> bytes:
        """Read a file of that folder, or nothing. The entry may have put a link to a secret in its place."""
        path = Path(os.path.realpath(self.stage / name))
        with suppress(OSError):
            if path.is_relative_to(self.stage) and stat.S_ISREG(path.stat().st_mode):
                with path.open("rb") as file:
                    return file.read(_LARGEST_FILE_BYTES)
        return b""


@contextmanager
def run_under_tool(
    subject: Subject, tool: Tool, shapes: Sequence[Shape], work: Callable[[LoadedEntry], None]
) -> Iterator[ToolOutcome]:
    """Load the entry and do `work` with it. Yields once the worker is gone, while its files are there."""
    submission = subject.submission
    device = subject.device
    progress = subject.progress
    # NVIDIA's tools talk to what they watch over a socket, which the filter would refuse.
    layers = tuple(layer for layer in subject.options.sandbox if not (tool.command and layer == SECCOMP))
    options = dataclasses.replace(subject.options, sandbox=layers)
    folder = EntryFolder(submission)
    environment = {**device.worker_environment(), **tool.environment}
    failure = None
    with folder.in_use(progress):
        with (
            device_lock(device.unit, progress) as lock,
            subject.launcher.worker(
                submission, folder, options, environment, progress, lock, tool.command
            ) as worker,
        ):
            try:
                _drive(subject, worker, options, shapes, work)
            except Failure as raised:
                failure = _without_paths(blame_missing_feature(raised, worker.notes), folder)
            if tool.command:
                progress("waiting for the report")
                worker.finish(setup_budget().limit_s)
        yield ToolOutcome(folder.stage, failure, worker.sandbox, folder.without_paths(worker.log))


def _without_paths(failure: Failure, folder: EntryFolder) -> Failure:
    """The same failure, naming the entry's own file where it named our copy."""
    details = dataclasses.replace(
        failure.details,
        error_line=folder.without_paths(failure.details.error_line),
        log_tail=folder.without_paths(failure.details.log_tail),
    )
    return Failure(failure.verdict, folder.without_paths(failure.reason), failure.cause, details)


def _drive(
    subject: Subject,
    worker: WorkerProcess,
    options: Options,
    shapes: Sequence[Shape],
    work: Callable[[LoadedEntry], None],
) -> None:
    if subject.submission.problem:
        raise Failure(Verdict.BUILD_ERROR, subject.submission.problem)
    subject.progress("starting")
    subject.launcher.begin(worker, "profile", options, subject.device.target, kind=subject.device.kind)
    subject.launcher.await_start(worker, options)
    entry = LoadedEntry(worker, *budgets(subject.submission.task, options), subject.progress)
    worker.ask("profile_inputs", setup_budget(), shapes=shapes)
    subject.progress("importing")
    worker.ask("load", entry.build)
    work(entry)
