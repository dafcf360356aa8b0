"""The judge: a submission goes in, and a run comes out."""

import dataclasses
import functools
import secrets
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness.checking.buffer_sizes import BufferSizes
from harness.checking.cache_release import CacheReleaser
from harness.checking.cases import Cases
from harness.checking.context import RunContext
from harness.checking.draws import Values
from harness.checking.patches import Originals
from harness.checking.task_functions import TaskFunctions
from harness.checking.validation import validate, weak_task_warnings
from harness.common import clock, phases
from harness.common.errors import JudgeLost, NeedsQuietHost
from harness.common.locks import Lock, Progress, device_lock
from harness.compat.dsl import can_interpret
from harness.compat.fake_gpu import properties_of
from harness.device.base import Device, Stopwatch
from harness.device.gate import GATE_BYTES, HostGate
from harness.formats.competition import version_of
from harness.judge.findings import Findings
from harness.judge.record import RunMetadata, make_record
from harness.judge.steps import examine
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
from harness.model.task import Shapes
from harness.model.verdict import Failure, Verdict
from harness.timing.ceilings import Ceilings, kept_ceilings
from harness.timing.control import Control, blame_machine, disturbance, take_control

# JSON readers that keep numbers as doubles hold this many bits exactly.
_SEED_BITS = 53
_SHAPE_REASON_LIMIT = 200
_SLOW_INTERPRETER = "it hangs, or Triton's interpreter is too slow for it and it needs an NVIDIA GPU"
_NEEDS_FLOATS = "it passes only with integer and boolean inputs cast to floats, as KernelBench casts them"


@dataclass(frozen=True)
class _Attempt:
    """One run that is under way."""

    submission: Submission
    options: Options
    shapes: Shapes
    seed: int
    folder: EntryFolder
    findings: Findings
    progress: Progress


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
        attempt = _Attempt(submission, options, shapes, seed, EntryFolder(submission), Findings(), progress)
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
        # A problem that came with a call is not in the competition that this judge was started with.
        task_version = self._competition.task_versions.get(submission.task.name) or version_of(
            submission.task
        )
        metadata = RunMetadata(self.device, options, seed, task_version, ran_at, phases_s)
        run, attachments = make_record(submission, metadata, failure, attempt.findings)
        if options.host_is_busy and _busy_host_may_explain(run, failure):
            raise NeedsQuietHost(run.disturbed or run.reason)
        return run, attachments, attempt.findings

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
        with device_lock(self.device.unit, progress), suppress(Failure):
            self.ceilings(self._stopwatch_and_gate[0])
            task = self._competition.default_task
            Cases(TaskFunctions(task, self.device), 0).make(task.shapes[self.device.kind].first, "warm-up")
            self.device.release_cache()

    @functools.cached_property
    def _stopwatch_and_gate(self) -> tuple[Stopwatch, HostGate]:
        """The stopwatch and the gate. Making them is the first use of the device, so it needs the lock."""
        return self.device.start(), self.device.gate(self._gate_descriptor)

    def _with_hints(self, failure: Failure, attempt: _Attempt) -> Failure:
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

    def _run(self, attempt: _Attempt) -> None:
        if attempt.submission.problem:
            raise Failure(Verdict.BUILD_ERROR, attempt.submission.problem, Cause.UNREADABLE)
        with attempt.folder.in_use(attempt.progress), device_lock(self.device.unit, attempt.progress) as lock:
            attempt.progress("starting")
            stopwatch, gate = self._stopwatch_and_gate
            task = attempt.submission.task
            timed = attempt.options.mode != "test"
            if timed and task.work:
                attempt.findings.ceilings = self.ceilings(stopwatch)
            cases = Cases(
                TaskFunctions(task, self.device, attempt.options.run_limit_s),
                attempt.seed,
                attempt.options.original,
            )
            benchmark_sizes = _validate_task(attempt, cases)
            with self._between_controls(stopwatch, lock, attempt.findings):
                self._examine(attempt, cases, benchmark_sizes, gate, lock)

    def _examine(
        self,
        attempt: _Attempt,
        cases: Cases,
        benchmark_sizes: Sequence[BufferSizes],
        gate: HostGate,
        lock: Lock,
    ) -> None:
        """Take the entry through the steps. One that lacks only tensor cores gets them in software.

        That comes second, so that an entry with a path of its own for this GPU is ranked on that path.
        """
        options = attempt.options
        start_worker = functools.partial(self._context, attempt, cases, gate, lock)
        try:
            timed = options.mode != "test" and not (options.tensor_cores or self._interprets(attempt))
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
            if failure.cause is Cause.RUN_TIMEOUT and self._interprets(attempt):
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
        self._examine(emulating, cases, benchmark_sizes, gate, lock)

    def _interprets(self, attempt: _Attempt) -> bool:
        """Whether the entry's Triton kernels are to run in the interpreter."""
        may = attempt.options.emulate and not (self.device.traits.is_gpu or attempt.options.is_baseline)
        return may and can_interpret(attempt.submission.code)

    @contextmanager
    def _between_controls(self, stopwatch: Stopwatch, lock: Lock, findings: Findings) -> Iterator[None]:
        """Time the control kernel before and after the block."""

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
    def _context(self, attempt: _Attempt, cases: Cases, gate: HostGate, lock: Lock) -> Iterator[RunContext]:
        """Start a worker, with no entry in it yet."""
        task = attempt.submission.task
        device = self.device
        options = attempt.options
        if attempt.findings.sandbox is not None:
            # Or a module that the last worker left could run in this one while it is still trusted.
            attempt.folder.lay_stage()
        environment = device.worker_environment()
        worker = self.launcher.worker(
            attempt.submission, attempt.folder, options, environment, attempt.progress, lock
        )
        try:
            with SharedMemory(device) as memory, worker:
                self.launcher.start(
                    worker,
                    "start",
                    options,
                    device.target,
                    self._gate_descriptor,
                    kind=device.kind,
                    interpret=self._interprets(attempt),
                )
                build, calls = budgets(task, options)
                yield RunContext(
                    task=task,
                    device=device,
                    cases=cases,
                    memory=memory,
                    caches=CacheReleaser(device, lambda: worker.ask("release_cache", calls)),
                    gate=gate,
                    worker=worker,
                    setup=setup_budget(),
                    build=build,
                    calls=calls,
                    replay=options.seed is not None,
                    host_is_busy=options.host_is_busy,
                    own_values_only=options.original or options.is_baseline,
                )
        finally:
            attempt.findings.log += worker.log
            attempt.findings.sandbox = worker.sandbox
            attempt.findings.wider_dtype = cases.saw_wider_dtype
            attempt.findings.has_whole_inputs = cases.saw_whole_inputs
            attempt.findings.errors = cases.errors
            attempt.findings.met_tolerance = cases.met_tolerance
            if cases.overflow:
                attempt.findings.notes.diagnose(cases.overflow)
            attempt.findings.notes.take(worker.notes.to_json())
            device.release_cache()


def _validate_task(attempt: _Attempt, cases: Cases) -> list[BufferSizes]:
    """Validate the task at each benchmark shape, unless the user chose it, and return their buffer sizes.

    `cases` gets the strong check of each shape that has one.
    """
    shapes = attempt.shapes.benchmarks
    task = attempt.submission.task
    if attempt.options.shape is not None and not task.strong_check:
        return [BufferSizes.for_benchmark(cases, shape) for shape in shapes]
    outcomes = validate(cases.functions, shapes, attempt.progress)
    attempt.findings.warnings = weak_task_warnings(task, outcomes)
    for outcome in outcomes:
        cases.writes |= outcome.writes
        if outcome.check and not attempt.options.original:
            cases.use(outcome.shape, outcome.check)
            if outcome.check.timed_values is not Values.OWN:
                attempt.findings.timed_values = outcome.check.timed_values.value
    return [outcome.buffer_sizes for outcome in outcomes]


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
