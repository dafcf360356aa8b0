"""The judge: a submission goes in, and a run comes out."""

import os
import secrets
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import clock
from harness.competition.folder import Competition
from harness.device.base import Device, Stopwatch
from harness.device.gate import GATE_BYTES, HostGate
from harness.errors import UsageError
from harness.judge.arena import Arena
from harness.judge.cases import Cases
from harness.judge.control import Control, excuse, take_control
from harness.judge.court import Court
from harness.judge.examination import examine
from harness.judge.findings import Findings
from harness.judge.forkserver import ForkServer
from harness.judge.locks import Lock, Progress, device_lock
from harness.judge.options import Options
from harness.judge.process import Budget, WorkerProcess
from harness.judge.record import Occasion, make_record
from harness.judge.staging import EntryFolder, cache_root
from harness.sandbox.layers import gaps
from harness.store.run import Attachments, Run
from harness.submission.submission import Submission
from harness.transport.channel import Message
from harness.verdict import Failure, Verdict

# The fork server may still be importing torch, from a slow disk.
_SETUP_LIMIT_S = 180
# JSON readers that keep numbers as doubles hold this many bits exactly.
_SEED_BITS = 53


@dataclass(frozen=True)
class _Job:
    submission: Submission
    options: Options
    seed: int
    folder: EntryFolder
    findings: Findings
    progress: Progress


class Judge:
    def __init__(
        self, competition: Competition, device: Device, server: ForkServer, hidden: Sequence[Path] = ()
    ) -> None:
        """`hidden` is what no entry may read, beside the competition's folder and the build cache."""
        self.device = device
        self._competition = competition
        self._server = server
        self._hidden = [competition.root, competition.root / "submissions", *hidden]
        self._gate_descriptor = device.memory["cpu"].create(GATE_BYTES)
        self._instruments: tuple[Stopwatch, HostGate] | None = None
        self._last_control: Control | None = None

    def judge(
        self, submission: Submission, options: Options, progress: Progress = lambda step: None
    ) -> tuple[Run, Attachments]:
        seed = secrets.randbits(_SEED_BITS) if options.seed is None else options.seed
        job = _Job(submission, options, seed, EntryFolder(submission), Findings(), progress)
        ran_at, started = clock.now(), time.monotonic()
        verdict, reason = Verdict.PASSED, ""
        try:
            with _our_own_faults(job.findings):
                self._run(job)
        except Failure as failure:
            failure = excuse(failure, job.findings.controls, self.device.kind)
            verdict, reason = failure.verdict, job.folder.without_paths(failure.reason)
        job.findings.log = job.folder.without_paths(job.findings.log)
        fingerprint = self._competition.fingerprints[submission.task.name, self.device.kind]
        occasion = Occasion(self.device, options, seed, fingerprint, ran_at, time.monotonic() - started)
        return make_record(submission, occasion, verdict, reason, job.findings)

    def _run(self, job: _Job) -> None:
        if job.submission.problem:
            raise Failure(Verdict.BUILD_ERROR, job.submission.problem)
        with job.folder.lock(job.progress), device_lock(self.device.unit, job.progress) as lock:
            job.progress("starting")
            job.folder.prepare()
            if self._instruments is None:
                self._instruments = self.device.start(), self.device.gate(self._gate_descriptor)
            stopwatch, gate = self._instruments
            with self._controlled(stopwatch, lock, job.findings), self._court(job, gate, lock) as court:
                examine(court, job.options.mode != "test", job.findings, job.progress)

    @contextmanager
    def _controlled(self, stopwatch: Stopwatch, lock: Lock, findings: Findings) -> Iterator[None]:
        def control() -> None:
            self._last_control = take_control(self.device, stopwatch, self._last_control)
            findings.controls.append(self._last_control)

        control()
        try:
            yield
        except Failure:
            if lock.held:  # a build that timed out has given the device to others
                control()
            raise
        control()

    @contextmanager
    def _court(self, job: _Job, gate: HostGate, lock: Lock) -> Iterator[Court]:
        """A started worker, with no entry in it yet."""
        task, device, options = job.submission.task, self.device, job.options
        cases = Cases(task, device.torch_device, job.seed)
        setup = Budget(_SETUP_LIMIT_S, Verdict.HARNESS_ERROR, "the worker did not get ready in time")
        worker = WorkerProcess(self._server, self._request(job), lock, job.progress)
        try:
            with Arena(device) as arena, worker:
                sandbox = worker.ask("start", setup, [self._gate_descriptor], kind=device.kind)["sandbox"]
                job.findings.sandbox = sandbox
                if options.require_sandbox and gaps(sandbox):
                    raise Failure(
                        Verdict.HARNESS_ERROR, f"not run (--require-sandbox): {'; '.join(gaps(sandbox))}"
                    )
                build, calls = _budgets(job)
                yield Court(
                    task, device, cases, arena, gate, worker, setup, build, calls, options.seed is not None
                )
        finally:
            job.findings.emulated, job.findings.log = worker.emulated, worker.log
            device.release_cache()

    def _request(self, job: _Job) -> Message:
        hidden = [*self._hidden, cache_root(), *filter(None, [job.submission.folder])]
        return {
            "folder": str(job.folder.stage),
            "environment": job.folder.environment() | self.device.worker_environment(),
            "layers": job.options.sandbox,
            "writable": [str(job.folder.stage), str(job.folder.build)],
            "hidden": [os.path.abspath(path) for path in hidden],
            "memory_gb": job.submission.task.memory_limit_gb,
        }


@contextmanager
def _our_own_faults(findings: Findings) -> Iterator[None]:
    try:
        yield
    except (Failure, UsageError):
        raise
    except Exception as error:
        findings.log += traceback.format_exc()
        raise Failure(Verdict.HARNESS_ERROR, f"the judge failed: {type(error).__name__}: {error}") from None


def _budgets(job: _Job) -> tuple[Budget, Budget]:
    build_s = job.options.build_limit_s or job.submission.task.build_limit_s
    run_s = job.options.run_limit_s or job.submission.task.run_limit_s
    build = f"its import and its first call at each shape passed the limit of {build_s:g} s (--build-timeout)"
    calls = f"its calls passed the limit of {run_s:g} s (--timeout)"
    return Budget(build_s, Verdict.TIMEOUT, build, may_compile=True), Budget(run_s, Verdict.TIMEOUT, calls)
