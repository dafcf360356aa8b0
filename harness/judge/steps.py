"""The steps of a verdict, in order: import the entry, check it at each shape, and time it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.checking.compare import WrongValues
from harness.checking.context import RunContext
from harness.judge.calls import ShapeCalls
from harness.judge.findings import Findings, Timing
from harness.launch.process import blame_missing_feature
from harness.locks import Progress
from harness.model.task import Shape, shape_label
from harness.model.verdict import FLOOR_RULE, Failure, Verdict
from harness.timing.crosscheck import Crosschecker
from harness.timing.rounds import FixedCost, Rounds, measure_fixed_cost
from harness.timing.sampling import own_kernel_us


def examine(context: RunContext, timed: bool, findings: Findings, progress: Progress) -> None:
    """Go through every step, and raise the first Failure. Benchmark shapes are checked even if not timed."""
    shapes = context.shapes
    context.reserve()
    findings.event_pair_us = _measure_event_pair(context)
    fixed_costs = [measure_fixed_cost(context, shape) if timed else None for shape in shapes.benchmarks]
    load(context, progress)
    for number, shape in enumerate(shapes.tests, 1):
        progress(f"test {number} of {len(shapes.tests)}")
        _examine_shape(context, "test", number, shape, None, findings)
    for number, (shape, fixed) in enumerate(zip(shapes.benchmarks, fixed_costs, strict=True), 1):
        progress(f"benchmark {number} of {len(shapes.benchmarks)}")
        _examine_shape(context, "benchmark", number, shape, fixed, findings)
    context.worker.ask("verify", context.calls)
    if context.task.full_range and findings.full_range is None:
        findings.full_range = True


def load(context: RunContext, progress: Progress) -> None:
    """Have the worker import the entry."""
    progress("importing")
    try:
        context.worker.ask("load", context.build)
    except Failure as failure:
        raise blame_missing_feature(failure, context.worker.notes) from None


def _measure_event_pair(context: RunContext) -> float:
    """Time an empty pair of events: those that will time the entry, before it is there to slow them."""
    return own_kernel_us(lambda us: context.worker.ask("time_nothing", context.setup, delay_us=us)["time_us"])


def _examine_shape(
    context: RunContext, stage: str, number: int, shape: Shape, fixed: FixedCost | None, findings: Findings
) -> None:
    """Check one shape, and time it if there is a `fixed` cost for its rounds."""
    name, where = f"{stage}/{number}", f"at {stage} shape {shape_label(shape)}"
    calls = ShapeCalls(context, shape, name)
    with located(where, findings, lambda: calls.call_count):
        try:
            calls.check()
        except Failure as failure:
            # Only its first call: an entry that is sometimes wrong must not be able to plead its hardware.
            if calls.call_count == 1:
                raise blame_missing_feature(failure, context.worker.notes) from None
            raise
        _check_full_range(context, calls, shape, findings)
        if fixed is None:
            return
        samples = calls.time(findings.event_pair_us)
    with located(where, findings):
        rounds = Rounds(context, calls.shared, calls.private, context.calls)
        crosscheck = Crosschecker(context, rounds, fixed, shape, name).check(samples)
        timing = Timing(shape, samples, crosscheck, context.cases.work(shape))
        _check_floor(context, timing)
    findings.timings.append(timing)


def _check_full_range(context: RunContext, calls: ShapeCalls, shape: Shape, findings: Findings) -> None:
    tolerance = context.task.full_range
    if tolerance and (problem := calls.check_full_range(tolerance)) and findings.full_range is None:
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
        raise Failure(Verdict.UNFAIR, f"{claim} ({FLOOR_RULE})")


@contextmanager
def located(where: str, findings: Findings, call: Callable[[], int] | None = None) -> Iterator[None]:
    """Add the shape and the number of the call to a failure's reason."""
    try:
        yield
    except Failure as failure:
        findings.error_maps = failure.maps if isinstance(failure, WrongValues) else []
        if failure.verdict in (Verdict.UNSUPPORTED, Verdict.HARNESS_ERROR):
            raise
        gap = "\n" if failure.reason.startswith("Traceback") else " "
        where += f", call {call()}" if call else ""
        raise Failure(failure.verdict, f"{where}:{gap}{failure.reason}") from None
