"""Turns what a run found into its record."""

import platform
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness.common.version import __version__
from harness.device.base import Device
from harness.device.gate import Pace
from harness.judge.findings import Findings, Timing
from harness.judge.pattern import remarks_on, shape_hint
from harness.model.cause import Cause
from harness.model.emulation import TCGEN05, VERSIONS
from harness.model.job import Options
from harness.model.run import CHECK, Attachments, Benchmark, Run, ShapeOutcome
from harness.model.submission import Submission
from harness.model.task import Shape, Shapes, shape_label
from harness.model.task_version import TaskVersion
from harness.model.verdict import Failure, Verdict
from harness.timing.ceilings import Ceilings
from harness.timing.control import disturbance
from harness.timing.sampling import interval

_CAUSES_SHOWN = 3
_EMULATION_COULD_CAUSE = (
    Cause.VALUES,
    Cause.OTHER_VALUES,
    Cause.TASK_CHECK,
    Cause.GPU_FAULT,
    Cause.RUN_TIMEOUT,
)


@dataclass(frozen=True)
class RunMetadata:
    """Where, when and how a run was made."""

    device: Device
    options: Options
    seed: int
    task_version: TaskVersion
    ran_at: str
    phases_s: dict[str, float]


def make_record(
    submission: Submission, metadata: RunMetadata, failure: Failure | None, findings: Findings
) -> tuple[Run, Attachments]:
    verdict = failure.verdict if failure else Verdict.PASSED
    reason = failure.reason if failure else ""
    options = metadata.options
    kind = metadata.device.kind
    timings = [findings.timings[number] for number in sorted(findings.timings)]
    is_asynchronous = metadata.device.traits.is_asynchronous
    benchmarks = tuple(_benchmark(timing, is_asynchronous, findings.ceilings) for timing in timings)
    peaks_bytes = [it.peak_memory_bytes for it in timings if it.peak_memory_bytes is not None]
    scored = verdict is Verdict.PASSED and benchmarks
    shapes = options.shapes(submission.task, kind)
    outcomes = tuple(_outcomes(findings, shapes))
    if verdict is not Verdict.PASSED:
        reason += "".join(
            f"\nA possible cause: {diagnosis}" for diagnosis in findings.notes.diagnoses[:_CAUSES_SHOWN]
        )
    if verdict is Verdict.WRONG:
        reason += "".join(f"\n{remark}" for remark in remarks_on(outcomes))
    if failure and TCGEN05 in findings.notes.emulated and failure.cause in _EMULATION_COULD_CAUSE:
        reason += f"\n{_doubt_of_emulation(findings)}"
    hints = tuple(_hints(failure, outcomes, metadata))
    reason += "".join(f"\n{hint}" for hint in hints)
    run = Run(
        id=f"{re.sub('[-:]', '', metadata.ran_at)[:15]}-{secrets.token_hex(4)}",
        submission=submission.name,
        author=submission.author,
        task=submission.task.name,
        device=metadata.device.model,
        verdict=verdict,
        reason=reason,
        hints=hints,
        cause=failure.cause.value if failure else "",
        score_us=round(submission.task.score_us([b.time_us for b in benchmarks]), 3) if scored else None,
        full_range=findings.full_range,
        full_range_reason=findings.full_range_reason,
        emulated=tuple(sorted(findings.notes.emulated)),
        benchmarks=benchmarks,
        mode=options.mode,
        seed=metadata.seed,
        replay=options.seed is not None,
        path=submission.path,
        sha256=submission.sha256,
        task_from=submission.task_from,
        submitted_at=submission.submitted_at,
        ran_at=metadata.ran_at,
        duration_s=round(sum(metadata.phases_s.values()), 2),
        phases_s={name: round(spent_s, 3) for name, spent_s in metadata.phases_s.items()},
        device_kind=kind,
        fingerprint=metadata.task_version.fingerprints[kind],
        method=metadata.device.traits.method,
        check=CHECK,
        timed_values=findings.timed_values,
        original=options.original,
        original_verdict=verdict if options.original else _original_verdict(failure, findings),
        peak_memory_bytes=max(peaks_bytes, default=None),
        work_fingerprint=metadata.task_version.work_fingerprint,
        emulation_versions={name: VERSIONS[name] for name in sorted(findings.notes.emulated)},
        event_pair_us=round(findings.overhead.total_us, 3),
        launch_us=round(findings.overhead.launch_us, 3),
        control_us=tuple(round(control.sustained_us, 3) for control in findings.controls),
        conditions=tuple(control.conditions for control in findings.controls),
        disturbed=disturbance(findings.controls, kind),
        sandbox=None if findings.sandbox is None else tuple(findings.sandbox),
        versions=versions_on(metadata.device),
        rewrites=tuple(findings.notes.rewrites),
        emulation_allowed=options.emulate,
        ranking_by=submission.task.ranking_by,
        wider_dtype=findings.wider_dtype,
        own_share=findings.own_share,
        min_own_share=options.min_own_share,
        warnings=tuple(findings.warnings),
        diagnoses=tuple(findings.notes.diagnoses),
        tuned=tuple(findings.notes.tuned),
        shapes=outcomes,
        late=metadata.task_version.is_late(submission.submitted_at),
        custom_shape=None if options.shape is None else shapes.benchmarks[0],
    )
    samples = [*map(_raw_samples, timings)]
    return run, Attachments(submission.source, findings.log, samples, findings.error_maps)


def versions_on(device: Device) -> dict[str, str]:
    """The versions of the software that a run on this device depends on."""
    libraries = {
        "kernelrank": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
    }
    return libraries | device.versions()


def _doubt_of_emulation(findings: Findings) -> str:
    """Say that a failure on emulated tensor cores is not certainly the entry's."""
    doubt = "the fault may be the entry's or the emulation's; a B200 would tell"
    if findings.notes.diagnoses:
        return f"Its tensor cores were emulated. Unless a cause above explains this, {doubt}"
    return f"Its tensor cores were emulated, so {doubt}"


def _hints(failure: Failure | None, outcomes: Sequence[ShapeOutcome], metadata: RunMetadata) -> Iterator[str]:
    """Yield the last lines of a reason, which name a command or a flag to try."""
    if failure is None:
        return
    if failure.cause in (Cause.GPU_FAULT, Cause.OUT_OF_BOUNDS) and metadata.device.traits.is_gpu:
        yield "To find its line, run `make sanitize` or `kernelrank sanitize` on this entry"
    if failure.verdict is Verdict.WRONG:
        yield from shape_hint(outcomes)
        same_shape = "" if metadata.options.shape is None else " and the same --shape"
        original = " --original" if metadata.options.original else ""
        yield f"Replay it with --seed {metadata.seed}{same_shape}{original}"


def _original_verdict(failure: Failure | None, findings: Findings) -> Verdict | None:
    """The verdict by the task's own values and tolerance alone. None if the run ended too soon to show it."""
    if findings.met_tolerance is False:
        return Verdict.WRONG
    if failure is None:
        return Verdict.PASSED
    if failure.verdict is Verdict.HARNESS_ERROR:
        return failure.verdict
    was_right_so_far = findings.met_tolerance or failure.cause in (Cause.OUT_OF_BOUNDS, Cause.FELL_BACK)
    return None if was_right_so_far else failure.verdict


def _outcomes(findings: Findings, shapes: Shapes) -> Iterator[ShapeOutcome]:
    """Yield the outcome at every shape, or none if the run ended before its first."""
    if not findings.outcomes:
        return
    for stage, listed in (("test", shapes.tests), ("benchmark", shapes.benchmarks)):
        for number, shape in enumerate(listed, 1):
            yield _outcome(findings, stage, number, shape)


def _outcome(findings: Findings, stage: str, number: int, shape: Shape) -> ShapeOutcome:
    errors = findings.errors.get(shape_label(shape))
    found = findings.outcomes.get((stage, number))
    if found is None:
        return ShapeOutcome(stage, shape, None, errors=errors)
    cause = found.cause.value if found.cause else ""
    return ShapeOutcome(stage, shape, found.verdict, found.reason, errors, cause)


def _benchmark(timing: Timing, is_asynchronous: bool, ceilings: Ceilings | None) -> Benchmark:
    samples = timing.samples
    crosscheck = timing.crosscheck
    low_us, high_us = interval(crosscheck.rounds_us if crosscheck.overrules else samples.times_us)
    on_host = is_asynchronous and crosscheck.overrules and crosscheck.pace is not Pace.QUEUED
    floor_us, limit = (
        ceilings.floor(*timing.work, timing.input_dtypes) if ceilings and any(timing.work) else (0.0, "")
    )
    return Benchmark(
        shape=timing.shape,
        time_us=round(timing.time_us, 3),
        low_us=round(low_us, 3),
        high_us=round(high_us, 3),
        samples=len(samples.readings),
        host_us=round(samples.host_us, 1),
        host_counted=samples.host_counted or on_host,
        clock="judge" if crosscheck.overrules else "worker",
        worker_us=round(samples.time_us, 3),
        judge_us=round(crosscheck.time_us, 3),
        pace=crosscheck.pace.value,
        operations=timing.work[0],
        read_bytes=timing.work[1],
        floor_us=round(floor_us, 3),
        limit=limit,
    )


def _raw_samples(timing: Timing) -> dict[str, Any]:
    return {
        "shape": timing.shape,
        "time_us": [round(reading.time_us, 3) for reading in timing.samples.readings],
        "host_us": [round(reading.host_us, 1) for reading in timing.samples.readings],
        "host_counted": [reading.host_counted for reading in timing.samples.readings],
        "rounds_us": [round(time_us, 3) for time_us in timing.crosscheck.rounds_us],
    }
