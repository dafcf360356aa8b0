"""The workers of one run. Starting CUDA takes a while, so a worker can be started before it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.common.locks import Lock
from harness.compat.dsl import can_interpret
from harness.device.base import Device
from harness.judge.attempt import Attempt
from harness.launch.launcher import Launcher
from harness.launch.process import WorkerProcess


class Workers:
    """Starts a run's workers, one after another, and keeps what each leaves behind."""

    def __init__(self, launcher: Launcher, device: Device, gate_descriptor: int, lock: Lock) -> None:
        self._launcher = launcher
        self._device = device
        self._gate_descriptor = gate_descriptor
        self._lock = lock
        self._next: WorkerProcess | None = None
        self._is_ready = False

    def interprets(self, attempt: Attempt) -> bool:
        """Whether the entry's Triton kernels are to run in the interpreter."""
        may = attempt.options.emulate and not (self._device.traits.is_gpu or attempt.options.is_baseline)
        return may and can_interpret(attempt.submission.code)

    def start_next(self, attempt: Attempt) -> WorkerProcess:
        """Start a worker, unless one has been started. This does not wait for it."""
        if self._next:
            return self._next
        if attempt.findings.sandbox is not None:
            # Or a module that the last worker left could run in this one while it is still trusted.
            attempt.folder.lay_stage()
        device = self._device
        is_eager_reference = attempt.options.is_baseline and attempt.options.baseline == "eager"
        self._is_ready = False
        self._next = self._launcher.worker(
            attempt.submission,
            attempt.folder,
            attempt.options,
            device.worker_environment(),
            attempt.progress,
            self._lock,
        )
        self._launcher.begin(
            self._next,
            "start",
            attempt.options,
            device.target,
            self._gate_descriptor,
            kind=device.kind,
            interpret=self.interprets(attempt),
            # Only the reference's own worker may run the task's code before its timer has been measured.
            prepare=attempt.submission.task.prepare if is_eager_reference else "",
            may_build=attempt.submission.may_build,
        )
        return self._next

    def await_next(self, attempt: Attempt) -> WorkerProcess:
        """Wait until a worker is ready, with no entry in it yet. The device's lock is then held."""
        worker = self.start_next(attempt)
        if not self._is_ready:
            self._launcher.await_start(worker, attempt.options)
            self._is_ready = True
        return worker

    @contextmanager
    def using_next(self, attempt: Attempt) -> Iterator[WorkerProcess]:
        try:
            yield self.await_next(attempt)
        finally:
            self.end(attempt)

    def end(self, attempt: Attempt) -> None:
        """End the worker, if there is one, and add its log and notes to the findings."""
        worker = self._next
        if worker is None:
            return
        self._next = None
        worker.close()
        attempt.findings.log += worker.log
        attempt.findings.sandbox = worker.sandbox
        attempt.findings.notes.take(worker.notes.to_json())
