"""Has a worker with no entry in it precompile the headers that most entries' bindings need."""

import dataclasses
from contextlib import suppress

from harness.builds import cache
from harness.common.memory_files import memory_file
from harness.launch.budget import setup_budget
from harness.launch.compile_only import NO_GPU, BuildTarget
from harness.launch.launcher import Launcher
from harness.launch.staging import EntryFolder
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Failure


def precompile_bindings(launcher: Launcher, task: Task, target: BuildTarget) -> None:
    """A failure is of no consequence: builds then read the headers' text."""
    submission = dataclasses.replace(Submission.of_no_entry(task), name="\0bindings")
    folder = EntryFolder(submission, compile_only=True)
    options = Options()
    with (
        suppress(Failure),
        folder.in_use(_unreported),
        cache.bindings_lock(),
        open(memory_file("report"), "rb") as report,
        launcher.worker(submission, folder, options, NO_GPU, _unreported, writes_bindings=True) as worker,
    ):
        arguments = {"properties": target.properties, "link": False}
        launcher.begin(worker, "compile_only", options, target.gpu, report.fileno(), **arguments)
        launcher.await_start(worker, options)
        worker.ask("precompile_bindings", setup_budget())


def _unreported(step: str) -> None:
    pass
