"""As much of a run as ranking needs, in a form that stays small over many runs."""

import hashlib
import json
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness import clock
from harness.model.run import LONGEST_HASH, LONGEST_ID, Benchmark, Run, VersionKey
from harness.model.verdict import Verdict


class Traits(NamedTuple):
    """What many runs have in common, so that a question about it is asked once for them all."""

    task: str
    device: str
    device_kind: str
    fingerprint: str
    method: int
    emulation_versions: tuple[tuple[str, int], ...]
    emulation_allowed: bool
    mode: str
    replay: bool
    custom_shape: bool
    verdict: Verdict
    scored: bool
    disturbed: bool
    full_range: bool | None
    emulated: tuple[str, ...]
    host_counted: bool
    judge_clock: bool
    limit: str
    ranking_by: str

    @classmethod
    def of(cls, run: Run) -> "Traits":
        return cls(
            run.task,
            run.device,
            run.device_kind,
            run.fingerprint,
            run.method,
            tuple(sorted(run.emulation_versions.items())),
            run.emulation_allowed,
            run.mode,
            run.replay,
            bool(run.custom_shape),
            run.verdict,
            bool(run.score_us),
            bool(run.disturbed),
            run.full_range,
            run.emulated,
            any(benchmark.host_counted for benchmark in run.benchmarks),
            any(benchmark.clock == "judge" for benchmark in run.benchmarks),
            limit_of(run.benchmarks),
            run.ranking_by,
        )


# A run's own figures. `traits` and `entry` are positions in the index's two lists.
COLUMNS = np.dtype(
    [
        *((name, "i8") for name in ("offset", "first_time", "submitted_us", "version")),
        *((name, "i4") for name in ("traits", "entry", "shapes")),
        *(
            (name, "f8")
            for name in ("score_us", "control_us", "sampling", "operations", "read_bytes", "floor_us")
        ),
        ("id", f"S{LONGEST_ID}"),
        ("sha256", f"S{LONGEST_HASH}"),
    ]
)


def columns_of(run: Run, offset: int, first_time: int, traits: int, entry: int) -> tuple[object, ...]:
    shares = [(b.high_us - b.low_us) / 2 / b.time_us for b in run.benchmarks] if run.score_us else [0.0]
    return (
        *(offset, first_time, clock.to_us(clock.read(run.submitted_at)), version_number(run.version)),
        *(traits, entry, len(run.benchmarks)),
        *(run.score_us or math.nan, min(run.control_us, default=math.nan), math.hypot(*shares) / len(shares)),
        *work_of(run.benchmarks),
        *(run.id, run.sha256),
    )


def version_number(version: VersionKey) -> int:
    """Numbers group far faster than names do."""
    digest = hashlib.blake2b(json.dumps(version).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def work_of(benchmarks: Sequence[Benchmark]) -> tuple[float, ...]:
    """Geometric means of the operations, the bytes read and the floor. Zeros if a shape lacks any."""
    amounts = [(b.operations, b.read_bytes, b.floor_us) for b in benchmarks]
    if not amounts or min(map(min, amounts)) <= 0:
        return 0.0, 0.0, 0.0
    return tuple(map(statistics.geometric_mean, zip(*amounts, strict=True)))


def limit_of(benchmarks: Sequence[Benchmark]) -> str:
    limits = {benchmark.limit for benchmark in benchmarks}
    return limits.pop() if len(limits) == 1 else "mixed"
