"""One run, from the entry's import to its last sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.competition.task import Shape, Shapes, shape_label
from harness.judge.locks import Progress
from harness.judge.trial import Court, Samples, ShapeTrial
from harness.verdict import Failure, Verdict


@dataclass
class Findings:
    """Filled in as a run goes, so that one which fails keeps what it had."""

    samples: list[tuple[Shape, Samples]] = field(default_factory=list)
    full_range: bool | None = None
    full_range_reason: str = ""
    event_pair_us: float = 0.0
    emulated: set[str] = field(default_factory=set)
    log: str = ""


def examine(court: Court, shapes: Shapes, timed: bool, findings: Findings, progress: Progress) -> None:
    """Raises the first Failure. Benchmark shapes are checked even when they are not timed."""
    progress("importing")
    court.worker.ask("load", court.build)
    for stage, stage_shapes in (("test", shapes.tests), ("benchmark", shapes.benchmarks)):
        for number, shape in enumerate(stage_shapes, 1):
            progress(f"{stage} {number} of {len(stage_shapes)}")
            trial = ShapeTrial(court, shape, f"{stage}/{number}")
            with _located(trial, stage, shape):
                trial.check()
                _check_full_range(court, trial, shape, findings)
                if timed and stage == "benchmark":
                    findings.samples.append((shape, trial.time()))
    if court.task.full_range and findings.full_range is None:
        findings.full_range = True


def _check_full_range(court: Court, trial: ShapeTrial, shape: Shape, findings: Findings) -> None:
    tolerance = court.task.full_range
    if tolerance and (problem := trial.check_full_range(tolerance)) and findings.full_range is None:
        findings.full_range = False
        findings.full_range_reason = f"at {shape_label(shape)}: {problem}"
        if court.task.strict:
            raise Failure(Verdict.WRONG, f"on full-range values, which this task requires, {problem}")


@contextmanager
def _located(trial: ShapeTrial, stage: str, shape: Shape) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if failure.verdict in (Verdict.UNSUPPORTED, Verdict.HARNESS_ERROR):
            raise
        where = f"at {stage} shape {shape_label(shape)}, call {trial.call_count}"
        raise Failure(failure.verdict, f"{where}: {failure.reason}") from None
