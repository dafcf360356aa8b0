"""A run's record. docs/records.md describes each field."""

import dataclasses
import functools
import re
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from harness import clock
from harness.model.error_map import ErrorMap
from harness.model.task import Shape
from harness.model.verdict import Verdict

# The version of the record's layout. A new field with a default needs no new version.
FORMAT = 1
# The version of the timing method. Raise it when times stop being comparable with earlier ones.
METHOD = 1
# How much slower one control time may be than another before the run is set aside. A quiet GPU repeats
# to a fraction of a percent; on a CPU a busy sibling thread alone can nearly double it.
CONTROL_TOLERANCE = {"cuda": 0.05, "cpu": 1.5}

LONGEST_ID, LONGEST_HASH = 32, 64
# Both name files, and a record may come from another machine.
_ID, _HASH = (re.compile(f"[0-9A-Za-z_-]{{1,{longest}}}") for longest in (LONGEST_ID, LONGEST_HASH))

# A task, an author and an entry's name; and those with the hash of a source.
EntryKey = tuple[str, str, str]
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
    ranking_by: str = "geom"
    late: bool = False

    @property
    def scored(self) -> bool:
        return bool(self.score_us)

    @property
    def row(self) -> EntryKey:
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
        if not (_ID.fullmatch(run.id) and _HASH.fullmatch(run.sha256)):
            raise ValueError("its `id` or its `sha256` is not one")
        if not 1970 <= clock.read(run.submitted_at).year < 9999:
            raise ValueError("`submitted_at` is out of range")
        if run.score_us is not None:
            times_us = [benchmark.time_us for benchmark in run.benchmarks]
            if not times_us or min(run.score_us, *times_us) < 0.001:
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
_Converter = Callable[[Any], Any]


def from_fields(kind: type[_Record], fields: Any, name: str) -> _Record:
    """A dataclass from JSON. Raises ValueError, naming the field that is missing or of another type."""
    if not isinstance(fields, dict):
        raise ValueError(f"{name} is not an object")
    converters = _converters(typing.cast(Any, kind))
    try:
        return kind(**{key: convert(fields[key]) for key, convert in converters.items() if key in fields})
    except TypeError:
        missing = next(key for key in converters if key not in fields)
        raise ValueError(f"`{missing}` is missing") from None


@functools.cache
def _converters(kind: Any) -> dict[str, _Converter]:
    """Worked out once for a class, since a store may hold records by the hundred thousand."""
    return {name: _converter(hint, name) for name, hint in typing.get_type_hints(kind).items()}


def _converter(hint: Any, name: str) -> _Converter:
    def refuse(value: Any) -> NoReturn:
        raise ValueError(f"`{name}` cannot be {value!r:.40}")

    kind, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if type(None) in members:
        given = _converter(members[0], name)
        return lambda value: None if value is None else given(value)
    if kind is Verdict:
        return Verdict
    if kind is Benchmark:
        return lambda value: from_fields(Benchmark, value, name)
    if kind is tuple:
        item = _converter(members[0], name)
        return lambda value: tuple(map(item, value)) if type(value) is list else refuse(value)
    if kind is float:
        return lambda value: (
            float(value) if type(value) in (float, int) and abs(value) < 1e100 else refuse(value)
        )
    if members[1:] == (int,):
        return lambda v: v if type(v) is dict and all(type(item) is int for item in v.values()) else refuse(v)
    return lambda value: value if isinstance(value, kind) else refuse(value)
