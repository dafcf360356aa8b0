"""A run's record. docs/records.md describes each field."""

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.competition.task import Shape
from harness.store.error_map import ErrorMap
from harness.verdict import Verdict

# The version of the record's layout. A new field with a default needs no new version.
FORMAT = 1
# The version of the timing method. Raise it when times stop being comparable with earlier ones.
METHOD = 1
# How much slower one control time may be than another before the run is set aside. A quiet GPU repeats
# to a fraction of a percent; on a CPU a busy sibling thread alone can nearly double it.
CONTROL_TOLERANCE = {"cuda": 0.05, "cpu": 1.5}

# A task, an author, an entry's name and the hash of its source.
VersionKey = tuple[str, str, str, str]


@dataclass(frozen=True)
class Benchmark:
    shape: Shape
    time_us: float
    low_us: float
    high_us: float
    samples: int
    host_us: float
    host_counted: bool
    clock: str
    worker_us: float
    judge_us: float
    pace: str
    operations: float = 0.0
    read_bytes: float = 0.0
    floor_us: float = 0.0
    limit: str = ""


@dataclass(frozen=True)
class Run:
    id: str
    submission: str
    author: str
    task: str
    device: str
    verdict: Verdict
    reason: str
    score_us: float | None
    full_range: bool | None
    full_range_reason: str
    emulated: tuple[str, ...]
    benchmarks: tuple[Benchmark, ...]
    mode: str
    seed: int
    replay: bool
    path: str
    sha256: str
    task_from: str
    submitted_at: str
    ran_at: str
    duration_s: float
    device_kind: str
    fingerprint: str
    method: int
    emulation_versions: dict[str, int]
    event_pair_us: float
    control_us: tuple[float, ...]
    conditions: tuple[dict[str, Any], ...]
    disturbed: str
    sandbox: tuple[str, ...] | None
    versions: dict[str, str]
    rewrites: tuple[str, ...] = ()
    emulation_allowed: bool = True
    custom_shape: Shape | None = None

    @property
    def row(self) -> tuple[str, str, str]:
        return self.task, self.author, self.submission

    @property
    def version(self) -> VersionKey:
        return *self.row, self.sha256

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT} | dataclasses.asdict(self) | {"verdict": self.verdict.value}

    @classmethod
    def from_json(cls, record: Any) -> "Run":
        """Raises ValueError, naming what is wrong. Fields that a later release added are passed over."""
        if isinstance(record, dict) and record.get("format") != FORMAT:
            raise ValueError(f"its format is {record.get('format')!r}; a later kernelrank may read it")
        run = from_fields(cls, record, "the record")
        if run.score_us is not None:
            times_us = [benchmark.time_us for benchmark in run.benchmarks]
            if not times_us or min(run.score_us, *times_us) <= 0:
                raise ValueError("it has a score without times above zero")
        return run


@dataclass(frozen=True)
class Attachments:
    """What is kept beside a record."""

    source: str
    log: str
    samples: list[dict[str, Any]]
    error_maps: Sequence[ErrorMap] = ()


_Record = TypeVar("_Record")
_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def from_fields(kind: type[_Record], fields: Any, name: str) -> _Record:
    """A dataclass from JSON. Raises ValueError, naming the field that is missing or of another type."""
    if not isinstance(fields, dict):
        raise ValueError(f"{name} is not an object")
    try:
        return kind(
            **{key: _convert(hint, fields[key], key) for key, hint in _hints(kind).items() if key in fields}
        )
    except TypeError:
        missing = next(key for key in _hints(kind) if key not in fields)
        raise ValueError(f"`{missing}` is missing") from None


def _convert(hint: Any, value: Any, name: str) -> Any:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if type(None) in members:
        return None if value is None else _convert(members[0], value, name)
    if hint is Verdict:
        return Verdict(value)
    if hint is Benchmark:
        return from_fields(Benchmark, value, name)
    if origin is tuple and isinstance(value, list):
        return tuple(_convert(members[0], item, name) for item in value)
    if hint is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if hint is not float and isinstance(value, origin or hint):
        return value
    raise ValueError(f"`{name}` cannot be {value!r:.40}")
