"""The judge: a submission goes in, and a run comes out."""

import dataclasses
import functools
import secrets
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.checking.buffer_sizes import BufferSizes
from harness.checking.cache_release import CacheReleaser
from harness.checking.cases import Cases
from harness.checking.context import RunContext
from harness.checking.patches import Originals
from harness.checking.task_functions import TaskFunctions
from harness.common import clock, phases
from harness.common.errors import JudgeLost, NeedsQuietHost, NeedsWholeDevice
from harness.common.locks import Lock, Progress, device_lock
from harness.compat.fake_gpu import properties_of
from harness.device.base import Device, Stopwatch
from harness.device.gate import GATE_BYTES, HostGate
from harness.formats.competition import version_of
from harness.judge.attempt import Attempt
from harness.judge.baseline import baseline_file, keep_baseline
from harness.judge.findings import Findings
from harness.judge.record import RunMetadata, make_record
from harness.judge.reference_time import can_time_reference, time_reference
from harness.judge.steps import examine, load
from harness.judge.validating import validate_ahead, validate_for_run
from harness.judge.workers import Workers
from harness.launch.budget import budgets, setup_budget
from harness.launch.compile_only import BuildTarget
from harness.launch.error_text import read_error_text
from harness.launch.launcher import Launcher
from harness.launch.shared_memory import SharedMemory
from harness.launch.staging import EntryFolder
from harness.model.cause import Cause
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.task_version import TaskVersion
from harness.model.verdict import Failure, Verdict
from harness.submission.python_text import parses
from harness.timing.ceilings import Ceilings, kept_ceilings
from harness.timing.control import Control, blame_machine, disturbance, take_control

# JSON readers that keep numbers as doubles hold this many bits exactly.
_SEED_BITS = 53
_SHAPE_REASON_LIMIT = 200
_SLOW_INTERPRETER = "it hangs, or Triton's interpreter is too slow for it and it needs an NVIDIA GPU"
_NEEDS_FLOATS = "it passes only with integer and boolean inputs cast to floats, as KernelBench casts them"


class DeviceJudge:
    """Judges submissions on one device. It holds torch and that device, so it has a process of its own."""

    def __init__(self, competition: Competition, device: Device, launcher: Launcher) -> None:
        self.device = device
        self._competition = competition
        self.launcher = launcher
        self.originals = Originals()
        self._gate_descriptor = device.memory["cpu"].create(GATE_BYTES)
        self._last_control: Control | None = None

    def judge(
        self, submission: Submission, options: Options, progress: Progress = lambda step: None
    ) -> tuple[Run, Attachments]:
        """Judge one submission. Whatever the entry does, that is a verdict and not an exception.

        An entry that fails on a task's integer or boolean inputs may be written for those as floats.
        """
        run, attachments, findings = self._judge_once(submission, options, progress)
        may_need_floats = submission.task.cast_files and findings.has_whole_inputs
        if not (may_need_floats and run.verdict in (Verdict.WRONG, Verdict.CRASHED)):
            return run, attachments
        cast = dataclasses.replace(submission, task=submission.task.with_cast_inputs())
        cast_run, cast_attachments, _ = self._judge_once(cast, options, progress)
        if cast_run.verdict is not Verdict.PASSED or cast_run.warnings:
            return run, attachments
        diagnoses = (*cast_run.diagnoses, _NEEDS_FLOATS)
        return dataclasses.replace(cast_run, cast_inputs=True, diagnoses=diagnoses), cast_attachments

    def _judge_once(
        self, submission: Submission, options: Options, progress: Progress
    ) -> tuple[Run, Attachments, Findings]:
        seed = secrets.randbits(_SEED_BITS) if options.seed is None else options.seed
        shapes = options.shapes(submission.task, self.device.kind)
        attempt = Attempt(submission, options, shapes, seed, EntryFolder(submission), Findings(), progress)
        ran_at = clock.now()
        failure = None
        try:
            with phases.recording() as phases_s, _as_harness_error(attempt.findings, self.device):
                self._run(attempt)
        except Failure as raised:
            failure = self._with_hints(raised, attempt)
        attempt.findings.log = attempt.folder.without_paths(attempt.findings.log)
        outcomes = attempt.findings.outcomes
        for place, outcome in outcomes.items():
            reason = attempt.folder.without_paths(outcome.reason)[:_SHAPE_REASON_LIMIT]
            outcomes[place] = dataclasses.replace(outcome, reason=reason)
        task_version = self._version_of(submission.task)
        metadata = RunMetadata(self.device, options, seed, task_version, ran_at, phases_s)
        run, attachments = make_record(submission, metadata, failure, attempt.findings)
        if options.host_is_busy and _busy_host_may_explain(run, failure):
            needs = NeedsWholeDevice if failure and failure.details.lacked_memory else NeedsQuietHost
            raise needs(run.disturbed or run.reason)
        return run, attachments, attempt.findings

    def _version_of(self, task: Task) -> TaskVersion:
        # A problem that came with a call is not in the competition that this judge was started with.
        return self._competition.task_versions.get(task.name) or version_of(task)

    def build_target(self, progress: Progress) -> BuildTarget:
        """What an entry must be built for, if its run here is to find that build."""
        gpu = self.device.target
        return BuildTarget(gpu, properties_of(self.device.torch_device) if gpu else {}, for_a_run=True)

    def ceilings(self, stopwatch: Stopwatch) -> Ceilings:
        """The device's measured ceilings. Call it with the device's lock held, while no entry is alive."""

        def is_quiet() -> bool:
            self.device.release_cache()
            return not disturbance([take_control(self.device, stopwatch)], self.device.kind)

        return kept_ceilings(self.device, stopwatch, is_quiet)

    def warm_up(self, progress: Progress) -> None:
        """Do now what the first run would have to wait for."""
        with self._holding_device(progress) as stopwatch, suppress(Failure):
            self.ceilings(stopwatch)
            task = self._competition.default_task
            Cases(TaskFunctions(task, self.device), 0).make(task.shapes[self.device.kind].first, "warm-up")

    def validate(self, task: Task, options: Options, progress: Progress) -> None:
        """Validate a task ahead of a run with these options."""
        validate_ahead(task, options, self.device, lambda: self._holding_device(progress), progress)

    @contextmanager
    def _holding_device(self, progress: Progress) -> Iterator[Stopwatch]:
        """Have the device for the judge's own work, and leave no memory cached there."""
        with device_lock(self.device.unit, progress):
            yield self._stopwatch_and_gate[0]
            if self.device.works():
                self.device.release_cache()

    @functools.cached_property
    def _stopwatch_and_gate(self) -> tuple[Stopwatch, HostGate]:
        """The stopwatch and the gate. Making them is the first use of the device, so it needs the lock."""
        return self.device.start(), self.device.gate(self._gate_descriptor)

    def _with_hints(self, failure: Failure, attempt: Attempt) -> Failure:
        """Reword a failure for the entry's author: with their own file's name, and with hints."""
        failure = blame_machine(failure, attempt.findings.controls, self.device.kind)
        reason = attempt.folder.without_paths(failure.reason)
        reason += self._other_task_hint(attempt.submission, failure.details.unpacked_count)
        return failure.with_reason(reason)

    def _other_task_hint(self, submission: Submission, unpacked_count: int | None) -> str:
        """A hint for an entry that unpacks as many inputs as another task has."""
        if unpacked_count is None or unpacked_count == len(submission.task.input_names):
            return ""
        tasks = self._competition.tasks
        names = [name for name, task in tasks.items() if len(task.input_names) == unpacked_count]
        return f"\nIf it is for {' or '.join(names)}, say so with TASK= or --task" if names else ""

    def _run(self, attempt: Attempt) -> None:
        if attempt.submission.problem:
            raise Failure(Verdict.BUILD_ERROR, attempt.submission.problem, Cause.UNREADABLE)
        lock = device_lock(self.device.unit, attempt.progress)
        workers = Workers(self.launcher, self.device, self._gate_descriptor, lock)
        with attempt.folder.in_use(attempt.progress), ExitStack() as cleanup:
            cleanup.callback(lock.release)
            cleanup.callback(workers.end, attempt)
            is_likely_unbuildable = attempt.options.import_has_failed or not parses(attempt.submission.source)
            if attempt.options.host_is_busy:  # so another judge may have the device meanwhile
                workers.start_next(attempt)
                if attempt.submission.task.prepare and not is_likely_unbuildable:
                    self._prepare_task(attempt)
                workers.await_next(attempt)
            lock.acquire()
            attempt.progress("starting")
            if is_likely_unbuildable:
                _try_import(attempt, workers)
                lock.acquire()  # which a worker that ended while it was compiling has left free
            try:
                self._validate_and_examine(attempt, workers, lock)
            except Exception as error:
                self._release_memory_of(error)
                raise

    def _release_memory_of(self, error: BaseException | None) -> None:
        """Free the tensors that tracebacks hold. Or this judge could sit on memory that another needs."""
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        if self.device.works():
            self.device.release_cache()

    def _prepare_task(self, attempt: Attempt) -> None:
        """Do what the task can without the device. The run will meet any failure again, and report it."""
        with suppress(Failure), phases.phase("reference"):
            TaskFunctions(attempt.submission.task, self.device, attempt.options.run_limit_s).prepare()

    def _validate_and_examine(self, attempt: Attempt, workers: Workers, lock: Lock) -> None:
        task = attempt.submission.task
        options = attempt.options
        workers.start_next(attempt)
        stopwatch, _ = self._stopwatch_and_gate
        cases = Cases(TaskFunctions(task, self.device, options.run_limit_s), attempt.seed, options.original)
        benchmark_sizes = validate_for_run(attempt, cases)
        workers.await_next(attempt)
        if options.mode != "test" and task.work:
            attempt.findings.ceilings = self.ceilings(stopwatch)
        findings = attempt.findings
        baseline_to_make = self._missing_baseline(task, options)
        reference_time = None
        with self._between_controls(stopwatch, lock, findings):
            self._examine(attempt, cases, benchmark_sizes, workers)
            if baseline_to_make and findings.timings:
                attempt.progress("timing the reference")
                shape = attempt.shapes.benchmarks[0]
                reference_time = time_reference(cases, shape, stopwatch, findings.overhead.total_us)
                self.device.release_cache()
        if baseline_to_make and reference_time and not disturbance(findings.controls, self.device.kind):
            keep_baseline(baseline_to_make, reference_time.baseline(findings.controls))

    def _missing_baseline(self, task: Task, options: Options) -> Path | None:
        """The file for the reference's time, if there is none yet and this run can measure it."""
        if not can_time_reference(task, self.device, options):
            return None
        fingerprint = self._version_of(task).fingerprints[self.device.kind]
        file = baseline_file(task, fingerprint, self.device, options)
        return None if file.exists() else file

    def _examine(
        self, attempt: Attempt, cases: Cases, benchmark_sizes: Sequence[BufferSizes], workers: Workers
    ) -> None:
        """Take the entry through the steps. One that lacks only tensor cores gets them in software.

        That comes second, so that an entry with a path of its own for this GPU is ranked on that path.
        """
        options = attempt.options
        start_worker = functools.partial(self._context, attempt, cases, workers)
        interprets = workers.interprets(attempt)
        try:
            timed = options.mode != "test" and not (options.tensor_cores or interprets)
            share = options.least_share(attempt.submission.task) if self.device.traits.is_gpu else None
            examine(
                start_worker,
                attempt.shapes,
                benchmark_sizes,
                timed,
                share,
                attempt.findings,
                attempt.progress,
            )
            return
        except Failure as failure:
            if failure.cause is Cause.RUN_TIMEOUT and interprets:
                raise Failure(Verdict.UNSUPPORTED, f"{_SLOW_INTERPRETER}: {failure.reason}") from None
            details = failure.details
            obstacle = details.obstacle
            may_emulate = options.emulate and not options.tensor_cores
            if not (may_emulate and obstacle and obstacle.is_emulable):
                raise
        attempt.findings.start_again()
        if obstacle.was_compiled_out and details.consequence:
            how = details.consequence.partition("\n")[0]
            attempt.findings.notes.diagnose(
                f"as built for {self.device.target}, and so to be ranked, it failed: {how}"
            )
        emulating = dataclasses.replace(attempt, options=dataclasses.replace(options, tensor_cores=True))
        self._examine(emulating, cases, benchmark_sizes, workers)

    @contextmanager
    def _between_controls(self, stopwatch: Stopwatch, lock: Lock, findings: Findings) -> Iterator[None]:
        """Time the control kernel before and after the block. The first worker is waiting by then."""

        def control(idle_workers: int = 0) -> None:
            self._last_control = take_control(self.device, stopwatch, self._last_control, idle_workers)
            findings.controls.append(self._last_control)

        control(idle_workers=1)
        try:
            yield
        except Failure:
            if lock.held:  # a build that timed out has given the device to others
                control()
            raise
        control()

    @contextmanager
    def _context(self, attempt: Attempt, cases: Cases, workers: Workers) -> Iterator[RunContext]:
        """Use a worker, with no entry in it yet."""
        task = attempt.submission.task
        device = self.device
        options = attempt.options
        build, calls = budgets(task, options)
        try:
            with SharedMemory(device) as memory, workers.using_next(attempt) as worker:
                yield RunContext(
                    task=task,
                    device=device,
                    cases=cases,
                    memory=memory,
                    caches=CacheReleaser(device, lambda: worker.ask("release_cache", calls)),
                    gate=self._stopwatch_and_gate[1],
                    worker=worker,
                    setup=setup_budget(),
                    build=build,
                    calls=calls,
                    replay=options.seed is not None,
                    few_samples=options.few_samples,
                    host_is_busy=options.host_is_busy,
                    own_values_only=options.original or options.is_baseline,
                )
        finally:
            attempt.findings.wider_dtype = cases.saw_wider_dtype
            attempt.findings.has_whole_inputs = cases.saw_whole_inputs
            attempt.findings.errors = cases.errors
            attempt.findings.met_tolerance = cases.met_tolerance
            if cases.overflow:
                attempt.findings.notes.diagnose(cases.overflow)
            device.release_cache()


def _try_import(attempt: Attempt, workers: Workers) -> None:
    """Import an entry that is unlikely to build, before anything is spent on its task."""
    build, _ = budgets(attempt.submission.task, attempt.options)
    try:
        with workers.using_next(attempt) as worker:
            load(worker, build, attempt.progress)
    except Failure as failure:
        if failure.verdict is Verdict.BUILD_ERROR or failure.cause is Cause.BUILD_TIMEOUT:
            raise
    attempt.findings.start_again()


def _busy_host_may_explain(run: Run, failure: Failure | None) -> bool:
    """Whether other work on the host could explain how a run came out."""
    if failure is None:
        return bool(run.score_us and run.disturbed)
    if failure.verdict is Verdict.CRASHED:
        return failure.details.lacked_memory or failure.details.was_killed
    return failure.verdict in (Verdict.HARNESS_ERROR, Verdict.TIMEOUT)


@contextmanager
def _as_harness_error(findings: Findings, device: Device) -> Iterator[None]:
    """Turn any unexpected exception into a `harness-error`."""
    try:
        yield
    except (Failure, JudgeLost, NeedsQuietHost):
        raise
    except Exception as error:
        earlier: BaseException | None = error
        while earlier and not isinstance(earlier, Failure):
            earlier = earlier.__context__
        if earlier and not device.works():  # then all that failed since was tidying up
            raise earlier from None
        findings.log += traceback.format_exc()
        raised = f"{type(error).__name__}: {error}"
        details = read_error_text(raised)
        raise Failure(Verdict.HARNESS_ERROR, f"the judge failed: {raised}", details=details) from None
