"""From what a run found to its record."""

import platform
import re
import secrets
import statistics
from dataclasses import dataclass

import torch

from harness import __version__
from harness.compat.marks import VERSIONS
from harness.competition.task import Shape
from harness.device.base import Device
from harness.judge.examination import Findings
from harness.judge.options import Options
from harness.judge.sampling import median_interval
from harness.judge.trial import Samples
from harness.store.run import METHOD, Attachments, Benchmark, Run
from harness.submission.submission import Submission
from harness.verdict import Verdict

# A call that queues nothing reads as the event pair alone; a geometric mean needs more than zero.
_SHORTEST_US = 0.01


@dataclass(frozen=True)
class Occasion:
    """Where, when and how a run was made."""

    device: Device
    options: Options
    seed: int
    fingerprint: str
    ran_at: str
    duration_s: float


def make_record(
    submission: Submission, occasion: Occasion, verdict: Verdict, reason: str, findings: Findings
) -> tuple[Run, Attachments]:
    benchmarks = tuple(
        _benchmark(shape, samples, findings.event_pair_us) for shape, samples in findings.samples
    )
    scored = verdict is Verdict.PASSED and benchmarks
    if verdict is Verdict.WRONG:
        reason += f"\nReplay it with --seed {occasion.seed}"
    libraries = {
        "kernelrank": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
    }
    run = Run(
        id=f"{re.sub('[-:]', '', occasion.ran_at)[:15]}-{secrets.token_hex(4)}",
        submission=submission.name,
        author=submission.author,
        task=submission.task.name,
        device=occasion.device.model,
        verdict=verdict,
        reason=reason,
        score_us=round(statistics.geometric_mean(b.time_us for b in benchmarks), 3) if scored else None,
        full_range=findings.full_range,
        full_range_reason=findings.full_range_reason,
        emulated=tuple(sorted(findings.emulated)),
        benchmarks=benchmarks,
        mode=occasion.options.mode,
        seed=occasion.seed,
        replay=occasion.options.seed is not None,
        path=submission.path,
        sha256=submission.sha256,
        task_from=submission.task_from,
        submitted_at=submission.submitted_at,
        ran_at=occasion.ran_at,
        duration_s=round(occasion.duration_s, 2),
        device_kind=occasion.device.kind,
        fingerprint=occasion.fingerprint,
        method=METHOD,
        emulation_versions={name: VERSIONS[name] for name in sorted(findings.emulated)},
        event_pair_us=round(findings.event_pair_us, 3),
        versions=libraries | occasion.device.versions(),
    )
    samples = [
        {
            "shape": shape,
            "time_us": [round(reading.time_us, 3) for reading in samples.readings],
            "host_us": [round(reading.host_us, 1) for reading in samples.readings],
        }
        for shape, samples in findings.samples
    ]
    return run, Attachments(submission.source, findings.log, samples)


def _benchmark(shape: Shape, samples: Samples, event_pair_us: float) -> Benchmark:
    readings = samples.readings
    times_us = [max(_SHORTEST_US, reading.time_us - event_pair_us) for reading in readings]
    low_us, high_us = median_interval(times_us)
    # Fewer than half could not have set the median.
    host_counted = 2 * sum(reading.host_counted for reading in readings) >= len(readings)
    host_us = samples.undelayed_host_us if host_counted else statistics.median(r.host_us for r in readings)
    return Benchmark(
        shape=shape,
        time_us=round(statistics.median(times_us), 3),
        low_us=round(low_us, 3),
        high_us=round(high_us, 3),
        samples=len(readings),
        host_us=round(host_us, 1),
        host_counted=host_counted,
    )
