"""Starting a confined worker for an entry."""

import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.builds.cache import bindings_folder, cache_root
from harness.common.locks import Lock, Progress
from harness.common.machine import container_bytes
from harness.compat.targets import Target
from harness.launch.budget import setup_budget
from harness.launch.forkserver import ForkServer
from harness.launch.process import WorkerProcess
from harness.launch.staging import EntryFolder
from harness.model.cause import Cause
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.sandbox_layers import confines_files, cures, gaps
from harness.model.submission import Submission
from harness.model.verdict import Failure, Verdict


class Launcher:
    """Starts workers from the fork server, each in a sandbox that hides other people's files."""

    def __init__(self, competition: Competition, server: ForkServer, hidden: Sequence[Path] = ()) -> None:
        """Set up the launcher. No entry may read `hidden`, the competition's folder or the cache."""
        self._server = server
        self._hidden = [competition.root, competition.root / "submissions", *hidden]
        self._workers = weakref.WeakSet[WorkerProcess]()

    def close(self) -> None:
        """Close the fork server, and end the workers that other threads are waiting for."""
        self._server.close()
        for worker in self._workers.copy():
            worker.interrupt()

    def worker(
        self,
        submission: Submission,
        folder: EntryFolder,
        options: Options,
        environment: Mapping[str, str],
        progress: Progress,
        device_lock: Lock | None = None,
        tool: Sequence[str] = (),
        writes_bindings: bool = False,
    ) -> WorkerProcess:
        """Start a worker for this submission. `tool` is a command to run it under, such as a profiler."""
        hidden = [*self._hidden, cache_root(), submission.task.root]
        if submission.folder:
            hidden.append(Path(submission.folder))
        writable = [folder.stage, folder.build, folder.artefacts]
        if writes_bindings:  # which every entry's build reads, so this worker must load none
            writable.append(bindings_folder())
        request = {
            "folder": str(folder.stage),
            "artefacts": str(folder.artefacts),
            "environment": {**folder.environment(), **environment},
            "layers": options.sandbox,
            "writable": [*map(str, writable)],
            "bindings": str(bindings_folder()),
            "hidden": [os.path.abspath(path) for path in hidden],
            "memory_gb": submission.task.memory_limit_gb,
            "container_bytes": container_bytes(),
            "gpus": not folder.compile_only,
            "tool": tool,
            "loader": submission.task.format.entry_loader,
        }
        worker = WorkerProcess(self._server, request, device_lock, progress, options.lends_device)
        self._workers.add(worker)
        return worker

    @staticmethod
    def begin(
        worker: WorkerProcess,
        step: str,
        options: Options,
        gpu: Target | None,
        *descriptors: int,
        **others: Any,
    ) -> None:
        """Have a worker take its first step. Follow this with `await_start`."""
        arguments = {
            "gpu": str(gpu or ""),
            "emulate": options.emulate,
            "tensor_cores": options.tensor_cores,
            **others,
        }
        worker.tell(step, descriptors, **arguments)

    @staticmethod
    def await_start(worker: WorkerProcess, options: Options) -> None:
        """Wait for a worker's first step, and learn which layers of the sandbox are in force."""
        sandbox = worker.reply(setup_budget())["sandbox"]
        worker.sandbox = sandbox
        if options.require_sandbox and gaps(sandbox):
            reason = f"not run (--require-sandbox): {'; '.join(gaps(sandbox))}.\n{cures(sandbox)}"
            raise Failure(Verdict.HARNESS_ERROR, reason, Cause.MACHINE)
        if options.sandbox and not (options.is_trusted or confines_files(sandbox)):
            reason = (
                f"not run, since this machine cannot confine it.\n{cures(sandbox)}.\n"
                "To run it all the same, name its file, or add --no-sandbox (in Python, `sandbox=False`)"
            )
            raise Failure(Verdict.HARNESS_ERROR, reason, Cause.MACHINE)
