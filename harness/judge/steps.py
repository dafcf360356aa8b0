"""The steps of a verdict, in order: import the entry, check it at each shape, and time it."""

import dataclasses
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import torch

from harness.checking.buffer_sizes import BufferSizes, BufferTooSmall
from harness.checking.context import RunContext
from harness.checking.mismatch import WrongValues
from harness.common.errors import NeedsQuietHost
from harness.common.locks import Progress
from harness.common.phases import phase
from harness.device.gate import Pace
from harness.judge.calls import ShapeCalls
from harness.judge.findings import Findings, ShapeVerdict, Timing
from harness.judge.own_share import own_share, require_share
from harness.launch.budget import Budget, after_wrong_budget
from harness.launch.process import WorkerProcess, blame_missing_feature
from harness.model.cause import Cause
from harness.model.task import Shape, Shapes, shape_label
from harness.model.verdict import FLOOR_RULE, Failure, Verdict
from harness.timing.crosscheck import Crosschecker, TimeUnconfirmed
from harness.timing.overhead import Overhead, measure_overhead
from harness.timing.rounds import FixedCost, Rounds, measure_fixed_cost

_MOST_WORKERS = 6


class _StageShape(NamedTuple):
    """One shape of a run, with its stage and its number in that stage."""

    stage: str
    number: int
    shape: Shape
    buffer_sizes: BufferSizes | None  # planned only for a benchmark

    def label(self, shapes: Shapes) -> str:
        count = len(shapes.tests if self.stage == "test" else shapes.benchmarks)
        return f"{self.stage} {self.number} of {count}"


def examine(
    start_worker: Callable[[], AbstractContextManager[RunContext]],
    shapes: Shapes,
    benchmark_sizes: Sequence[BufferSizes],
    timed: bool,
    least_share: float | None,
    findings: Findings,
    progress: Progress,
) -> None:
    """Go through every step, and raise the first Failure. Benchmark shapes are checked even if not timed.

    A round's fixed cost can be measured only before the entry is loaded. So a shape that turns out to need
    other buffers than were planned is timed in a further worker, as is one whose fixed cost proves false.
    With a `least_share`, even of zero, the last step finds whose kernels ran.
    """
    pending = dict(enumerate(benchmark_sizes, 1))
    for worker_number in range(_MOST_WORKERS):
        with start_worker() as context:
            planned = pending
            pending = {}
            # All at once, since a block that was outgrown could never be given back.
            context.memory.reserve([sizes.layout for sizes in planned.values()], timed)
            findings.overhead = _measure_overhead(context)
            costs = {}
            if timed:
                costs = {number: measure_fixed_cost(context, sizes) for number, sizes in planned.items()}
            load(context.worker, context.build, progress)
            is_first_worker = worker_number == 0
            stage_shapes = _shapes_to_check(shapes, planned, with_tests=is_first_worker)
            last_calls = None
            for index, stage_shape in enumerate(stage_shapes):
                progress(stage_shape.label(shapes))
                try:
                    with _recording_outcome(stage_shape, findings):
                        fixed = costs.get(stage_shape.number) if stage_shape.buffer_sizes else None
                        suffix = "/again" * worker_number
                        last_calls = _check_and_time(context, stage_shape, suffix, fixed, findings)
                except BufferTooSmall as too_small:
                    pending[stage_shape.number] = too_small.buffer_sizes
                except TimeUnconfirmed:
                    if worker_number == _MOST_WORKERS - 1:
                        raise
                    pending[stage_shape.number] = planned[stage_shape.number]
                except Failure as failure:
                    if failure.verdict is Verdict.WRONG and is_first_worker:
                        traceback.clear_frames(failure.__traceback__)  # which hold the shape's tensors
                        _check_remaining_shapes(
                            context, stage_shapes[index + 1 :], shapes, findings, progress
                        )
                    raise
            if least_share is not None and shapes.benchmarks and not pending:
                progress("tracing its kernels")
                _trace(context, shapes.benchmarks, planned, last_calls, least_share, findings)
            context.worker.ask("verify", context.calls)
        if not pending:
            if context.task.full_range and not context.own_values_only and findings.full_range is None:
                findings.full_range = True
            return
    raise Failure(
        Verdict.UNSUPPORTED, "the sizes of its inputs or results vary too widely for it to be timed"
    )


def _shapes_to_check(
    shapes: Shapes, planned: Mapping[int, BufferSizes], with_tests: bool
) -> list[_StageShape]:
    """List the shapes for one worker: the tests if asked for, and then the benchmarks that are `planned`."""
    stage_shapes = []
    if with_tests:
        for number, shape in enumerate(shapes.tests, 1):
            stage_shapes.append(_StageShape("test", number, shape, None))
    for number, sizes in planned.items():
        stage_shapes.append(_StageShape("benchmark", number, shapes.benchmarks[number - 1], sizes))
    return stage_shapes


@phase("import")
def load(worker: WorkerProcess, build: Budget, progress: Progress) -> None:
    """Have the worker import the entry."""
    progress("importing")
    try:
        worker.ask("load", build)
    except Failure as failure:
        raise blame_missing_feature(failure, worker.notes) from None


def _measure_overhead(context: RunContext) -> Overhead:
    """Measure it with the events that will time the entry, before that is there to slow them."""

    def in_a_row_us(launches: bool, delay_us: float, count: int) -> list[float]:
        reply = context.worker.ask(
            "time_nothing", context.setup, launches=launches, delay_us=delay_us, count=count
        )
        return [*reply["times_us"]]

    def samples_us(launches: bool, delay_us: float, count: int) -> list[float]:
        if not launches:
            return in_a_row_us(launches, delay_us, count)
        # Each after a kernel of the judge's, as an entry's samples are. That moves a launch by up to 0.1 µs.
        times_us = []
        for _ in range(count):
            torch.ones(1, device=context.device.torch_device)
            context.device.synchronize()
            times_us += in_a_row_us(launches, delay_us, 1)
        return times_us

    return measure_overhead(samples_us, context.device.traits)


def _check_and_time(
    context: RunContext, stage_shape: _StageShape, suffix: str, fixed: FixedCost | None, findings: Findings
) -> ShapeCalls:
    """Check one shape, and with a `fixed` cost time it too. May then raise BufferTooSmall."""
    name = f"{stage_shape.stage}/{stage_shape.number}{suffix}"
    calls = ShapeCalls(context, stage_shape.shape, name, stage_shape.buffer_sizes, is_timed=fixed is not None)
    _check_shape(context, calls, stage_shape.stage, stage_shape.shape, findings)
    if fixed is None:
        return calls
    if calls.buffer_sizes != stage_shape.buffer_sizes:
        raise BufferTooSmall(calls.buffer_sizes)
    findings.timings[stage_shape.number] = _time_shape(
        context, calls, stage_shape.shape, name, fixed, findings
    )
    return calls


def _check_remaining_shapes(
    context: RunContext,
    stage_shapes: Sequence[_StageShape],
    shapes: Shapes,
    findings: Findings,
    progress: Progress,
) -> None:
    """Check the shapes after a wrong one, while the worker is sound. The verdict stays that of the first."""
    for stage_shape in stage_shapes:
        progress(stage_shape.label(shapes))
        try:
            with after_wrong_budget(context.calls) as calls, _recording_outcome(stage_shape, findings):
                _check_and_time(dataclasses.replace(context, calls=calls), stage_shape, "", None, Findings())
        except Failure as failure:
            if failure.verdict is not Verdict.WRONG:
                return


@contextmanager
def _recording_outcome(stage_shape: _StageShape, findings: Findings) -> Iterator[None]:
    """Keep the outcome of the block as that of its shape."""
    try:
        yield
    except Failure as failure:
        cause = failure.details.check_cause or failure.cause
        findings.outcomes[stage_shape.stage, stage_shape.number] = ShapeVerdict(
            failure.verdict, failure.summary, cause
        )
        raise
    findings.outcomes[stage_shape.stage, stage_shape.number] = ShapeVerdict(Verdict.PASSED)


@phase("checks")
def _check_shape(
    context: RunContext, calls: ShapeCalls, stage: str, shape: Shape, findings: Findings
) -> None:
    with _naming_shape(context, f"at {stage} shape {shape_label(shape)}", findings, calls):
        context.worker.ask(
            "begin_shape", context.build, label=shape_label(shape), is_benchmark=stage == "benchmark"
        )
        context.caches.begin_shape()
        try:
            calls.check()
        except Failure as failure:
            # Only its first call: an entry that is sometimes wrong must not be able to plead its hardware.
            if not calls.right_count:
                raise blame_missing_feature(failure, context.worker.notes) from None
            raise
        if not context.own_values_only:
            calls.check_other_values()
            _check_full_range(context, calls, shape, findings)


def _time_shape(
    context: RunContext, calls: ShapeCalls, shape: Shape, name: str, fixed: FixedCost, findings: Findings
) -> Timing:
    where = f"at benchmark shape {shape_label(shape)}"
    with _naming_shape(context, where, findings, calls), phase("samples"):
        samples = calls.time(findings.overhead.total_us)
        peak_memory_bytes = calls.peak_memory_bytes()
    if context.host_is_busy and samples.host_counted:
        raise NeedsQuietHost("the host's work counts in its time")
    with _naming_shape(context, where, findings), phase("rounds"):
        rounds = Rounds(calls.exchange, context.calls)
        crosschecker = Crosschecker(context, rounds, fixed, findings.overhead.launch_us, shape, name)
        samples, crosscheck = crosschecker.check(samples, calls.ring_slots, calls.is_costly or calls.is_slow)
        if context.host_is_busy and crosscheck.overrules and crosscheck.pace is not Pace.QUEUED:
            raise NeedsQuietHost("it is timed in rounds in which the host's work counts")
        work = context.cases.functions.work(shape)
        timing = Timing(shape, samples, crosscheck, work, peak_memory_bytes, context.cases.input_dtypes)
        _check_floor(context, timing)
    return timing


@phase("tracing")
def _trace(
    context: RunContext,
    shapes: Sequence[Shape],
    planned: Mapping[int, BufferSizes],
    last_calls: ShapeCalls | None,
    least: float,
    findings: Findings,
) -> None:
    """Find the share of GPU time that is the entry's own. It comes after all timing, which CUPTI disturbs."""
    found = []
    for number, shape in enumerate(shapes, 1):
        with _naming_shape(context, f"at benchmark shape {shape_label(shape)}", findings):
            if last_calls and len(shapes) == 1:
                calls = last_calls
            else:
                calls = ShapeCalls(context, shape, f"traced/{number}", planned.get(number))
                # So that it runs the code that was timed there.
                context.worker.ask("begin_shape", context.build, label=shape_label(shape), is_benchmark=True)
                context.caches.begin_shape()
            found.append(calls.kernel_times())
    traced = [times for times in found if times]
    if traced:
        findings.own_share = own_share(traced)
        require_share(traced, least)
    elif least:
        raise Failure(
            Verdict.UNSUPPORTED, "--min-own-share needs CUPTI, which traced no kernel on this machine"
        )


def _check_full_range(context: RunContext, calls: ShapeCalls, shape: Shape, findings: Findings) -> None:
    if not context.task.full_range:
        return
    problem = calls.check_full_range()
    if problem and findings.full_range is None:
        findings.full_range = False
        findings.full_range_reason = f"at {shape_label(shape)}: {problem.text}"
        findings.error_maps = problem.maps
        if context.task.strict:
            raise problem.failure("on full-range values, which this task requires, ")


def _check_floor(context: RunContext, timing: Timing) -> None:
    """Refuse a time that the hardware could not reach."""
    # An honest entry that starts on a stream of its own works during the delay kernel, and so its worker
    # reads next to nothing. Such an entry cannot be queued, and only the judge's time speaks for it.
    in_order = timing.crosscheck.pace is context.gate.paces[0]
    claimed_us = timing.samples.time_us if in_order else timing.time_us
    floor_us = context.device.peaks.floor_us(*timing.work)
    if claimed_us < floor_us:
        claim = f"it claims {claimed_us:.3g} µs, and this device needs at least {floor_us:.3g}"
        raise Failure(Verdict.UNFAIR, f"{claim} ({FLOOR_RULE})", Cause.UNDER_FLOOR)


@contextmanager
def _naming_shape(
    context: RunContext, where: str, findings: Findings, calls: ShapeCalls | None = None
) -> Iterator[None]:
    """Add the shape and the number of the call to a failure's reason, once the task is cleared of blame."""
    try:
        yield
        return
    except Failure as failure:
        if failure.verdict in (Verdict.UNSUPPORTED, Verdict.HARNESS_ERROR):
            findings.error_maps = ()
            raise
        verdict = failure.verdict
        reason = failure.reason
        cause = failure.cause
        details = dataclasses.replace(failure.details, summary=failure.summary, is_traceback=False)
        gap = "\n" if failure.details.is_traceback else " "
        mismatch = failure.mismatch if isinstance(failure, WrongValues) else None
        traceback.clear_frames(failure.__traceback__)  # which hold the case's tensors
    if mismatch and mismatch.case:
        context.cases.require_reference_passes(mismatch.case)
    findings.error_maps = mismatch.maps if mismatch else ()
    if calls:
        where += f", call {calls.call_count}"
    raise Failure(verdict, f"{where}:{gap}{reason}", cause, details) from None
