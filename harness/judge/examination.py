"""One run, from before the entry's import to its last round."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.competition.task import Shape, shape_label
from harness.judge.compare import WrongValues
from harness.judge.court import Court
from harness.judge.crosscheck import Crosschecker
from harness.judge.findings import Findings, Timing
from harness.judge.locks import Progress
from harness.judge.process import explained
from harness.judge.rounds import FixedCost, Rounds, measure_fixed_cost
from harness.judge.sampling import own_kernel_us
from harness.judge.trial import ShapeTrial
from harness.verdict import Failure, Verdict


def examine(court: Court, timed: bool, findings: Findings, progress: Progress) -> None:
    """Raises the first Failure. Benchmark shapes are checked even when they are not timed."""
    shapes = court.shapes
    court.reserve()
    findings.event_pair_us = _measure_event_pair(court)
    fixed_costs = [measure_fixed_cost(court, shape) if timed else None for shape in shapes.benchmarks]
    load(court, progress)
    for number, shape in enumerate(shapes.tests, 1):
        progress(f"test {number} of {len(shapes.tests)}")
        _examine_shape(court, "test", number, shape, None, findings)
    for number, (shape, fixed) in enumerate(zip(shapes.benchmarks, fixed_costs, strict=True), 1):
        progress(f"benchmark {number} of {len(shapes.benchmarks)}")
        _examine_shape(court, "benchmark", number, shape, fixed, findings)
    court.worker.ask("verify", court.calls)
    if court.task.full_range and findings.full_range is None:
        findings.full_range = True


def load(court: Court, progress: Progress) -> None:
    progress("importing")
    try:
        court.worker.ask("load", court.build)
    except Failure as failure:
        raise explained(failure, court.worker.notes) from None


def _measure_event_pair(court: Court) -> float:
    """On the events that will time the entry, since pairs differ, and before it is there to slow them."""
    return own_kernel_us(lambda us: court.worker.ask("time_nothing", court.setup, delay_us=us)["time_us"])


def _examine_shape(
    court: Court, stage: str, number: int, shape: Shape, fixed: FixedCost | None, findings: Findings
) -> None:
    """With no fixed cost, the shape is only checked."""
    name, where = f"{stage}/{number}", f"at {stage} shape {shape_label(shape)}"
    trial = ShapeTrial(court, shape, name)
    with located(where, findings, lambda: trial.call_count):
        try:
            trial.check()
        except Failure as failure:
            # Only its first call: an entry that is sometimes wrong must not be able to plead its hardware.
            raise explained(failure, court.worker.notes) if trial.call_count == 1 else failure from None
        _check_full_range(court, trial, shape, findings)
        if fixed is None:
            return
        samples = trial.time(findings.event_pair_us)
    with located(where, findings):
        rounds = Rounds(court, trial.shared, trial.private, court.calls)
        crosscheck = Crosschecker(court, rounds, fixed, shape, name).check(samples)
        timing = Timing(shape, samples, crosscheck, court.cases.work(shape))
        _check_floor(court, timing)
    findings.timings.append(timing)


def _check_full_range(court: Court, trial: ShapeTrial, shape: Shape, findings: Findings) -> None:
    tolerance = court.task.full_range
    if tolerance and (problem := trial.check_full_range(tolerance)) and findings.full_range is None:
        findings.full_range = False
        findings.full_range_reason = f"at {shape_label(shape)}: {problem.text}"
        findings.error_maps = problem.maps
        if court.task.strict:
            raise problem.failure("on full-range values, which this task requires, ")


def _check_floor(court: Court, timing: Timing) -> None:
    # An honest entry that starts on a stream of its own works during the delay kernel, and so its worker
    # reads next to nothing. Such an entry cannot be queued, and only the judge's time speaks for it.
    in_order = timing.crosscheck.pace is court.gate.paces[0]
    claimed_us = timing.samples.time_us if in_order else timing.time_us
    floor_us = court.device.peaks.floor_us(*timing.work)
    if claimed_us < floor_us:
        rule = "rule: no time under the device's physical floor"
        raise Failure(
            Verdict.UNFAIR, f"it claims {claimed_us:.3g} µs where {floor_us:.3g} is the least ({rule})"
        )


@contextmanager
def located(where: str, findings: Findings, call: Callable[[], int] | None = None) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        findings.error_maps = failure.maps if isinstance(failure, WrongValues) else []
        if failure.verdict in (Verdict.UNSUPPORTED, Verdict.HARNESS_ERROR):
            raise
        gap = "\n" if failure.reason.startswith("Traceback") else " "
        where += f", call {call()}" if call else ""
        raise Failure(failure.verdict, f"{where}:{gap}{failure.reason}") from None
