"""The judge: a submission goes in, and a run comes out."""

import secrets
import statistics
import time
import traceback
from contextlib import ExitStack

from harness import clock
from harness.competition.folder import Competition
from harness.device.base import Device, Stopwatch
from harness.errors import UsageError
from harness.judge import sampling
from harness.judge.arena import Arena
from harness.judge.cases import Cases
from harness.judge.examination import Findings, examine
from harness.judge.forkserver import ForkServer
from harness.judge.locks import Progress, device_lock
from harness.judge.options import Options
from harness.judge.process import Budget, WorkerProcess
from harness.judge.record import Occasion, make_record
from harness.judge.staging import EntryFolder
from harness.judge.trial import Court
from harness.store.run import Attachments, Run
from harness.submission.submission import Submission
from harness.verdict import Failure, Verdict

# The fork server may still be importing torch, from a slow disk.
_START_LIMIT_S = 180
# JSON readers that keep numbers as doubles hold this many bits exactly.
_SEED_BITS = 53


class Judge:
    def __init__(self, competition: Competition, device: Device, server: ForkServer) -> None:
        self.device = device
        self._competition = competition
        self._server = server
        self._stopwatch: Stopwatch | None = None

    def judge(
        self, submission: Submission, options: Options, progress: Progress = lambda step: None
    ) -> tuple[Run, Attachments]:
        seed = secrets.randbits(_SEED_BITS) if options.seed is None else options.seed
        ran_at, started = clock.now(), time.monotonic()
        findings, folder = Findings(), EntryFolder(submission)
        verdict, reason = Verdict.PASSED, ""
        try:
            self._try(submission, folder, options, seed, findings, progress)
        except Failure as failure:
            verdict, reason = failure.verdict, folder.without_paths(failure.reason)
        except UsageError:
            raise
        except Exception as error:
            verdict, reason = Verdict.HARNESS_ERROR, f"the judge failed: {type(error).__name__}: {error}"
            findings.log += traceback.format_exc()
        findings.log = folder.without_paths(findings.log)
        fingerprint = self._competition.fingerprints[submission.task.name, self.device.kind]
        occasion = Occasion(self.device, options, seed, fingerprint, ran_at, time.monotonic() - started)
        return make_record(submission, occasion, verdict, reason, findings)

    def _try(
        self,
        submission: Submission,
        folder: EntryFolder,
        options: Options,
        seed: int,
        findings: Findings,
        progress: Progress,
    ) -> None:
        if submission.problem:
            raise Failure(Verdict.BUILD_ERROR, submission.problem)
        task, device = submission.task, self.device
        cases = Cases(task, device.torch_device, seed)
        with ExitStack() as stack:
            stack.enter_context(folder.lock(progress))
            folder.prepare()
            lock = stack.enter_context(device_lock(device.unit, progress))
            arena = stack.enter_context(Arena(device))

            progress("starting")
            request = {
                "folder": str(folder.stage),
                "environment": folder.environment() | device.worker_environment(),
            }
            worker = WorkerProcess(self._server, request, lock, progress)
            findings.emulated = worker.emulated
            stack.callback(lambda: setattr(findings, "log", worker.log))
            stack.enter_context(worker)
            worker.tell("start", kind=device.kind)
            self._stopwatch = self._stopwatch or device.start()
            worker.reply(Budget(_START_LIMIT_S, Verdict.HARNESS_ERROR, "the worker did not start in time"))
            findings.event_pair_us = _event_pair_us(self._stopwatch)

            build, calls = _budgets(submission, options)
            court = Court(task, cases, arena, worker, build, calls, replay=options.seed is not None)
            examine(court, task.shapes[device.kind], options.mode != "test", findings, progress)


def _budgets(submission: Submission, options: Options) -> tuple[Budget, Budget]:
    build_s = options.build_limit_s or submission.task.build_limit_s
    run_s = options.run_limit_s or submission.task.run_limit_s
    build = f"its import and its first call at each shape passed the limit of {build_s:g} s (--build-timeout)"
    calls = f"its calls passed the limit of {run_s:g} s (--timeout)"
    return Budget(build_s, Verdict.TIMEOUT, build, may_compile=True), Budget(run_s, Verdict.TIMEOUT, calls)


def _event_pair_us(stopwatch: Stopwatch) -> float:
    """What the stopwatch reads with nothing in between, which is taken off every sample."""
    empty = (
        stopwatch.time(lambda: None, lambda _: None, sampling.delay_us(0))
        for _ in range(sampling.MIN_SAMPLES)
    )
    return statistics.median(reading.time_us for reading in empty)
