"""A task, and what a format of problem must provide to make one."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

# The keyword arguments of a task's generator, less the seed and the device.
Shape = Mapping[str, Any]
# The slowest public entry that we know compiles in 4.5 minutes on two cores.
DEFAULT_LIMITS = {"run_s": 120.0, "build_s": 600.0, "memory_gb": 32.0}
BASELINES = ("eager", "compile")
CUSTOM_KERNEL = "Define a function `custom_kernel(data)`, which returns what the reference does."


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - expected| <= atol + atol_rms * rms(expected) + rtol * |expected|."""

    rtol: float = 0.0
    atol: float = 0.0
    atol_rms: float = 0.0


@dataclass(frozen=True)
class Shapes:
    """The shapes that are only checked, and those that are also timed."""

    tests: tuple[Shape, ...]
    benchmarks: tuple[Shape, ...]

    @property
    def first(self) -> Shape:
        return (*self.tests, *self.benchmarks)[0]


class ProblemFormat(Protocol):
    """A way of writing a task on disk. It loads the task, stages it for an entry, and fingerprints it."""

    generator_module: str  # the task's module that has its generator
    seed_bits: int  # how large a seed its generators can take
    entry_loader: str  # how its entries are loaded; see worker/loaders.py
    interface: str  # what an entry must define, for someone who is to write one

    def load(self, path: Path) -> "Task | None":
        """Read the task at `path`. None if that is not in this format."""

    def staged_files(self, task: "Task") -> Mapping[str, bytes]:
        """The files to lay beside an entry, by name."""

    def fingerprinted_code(self, task: "Task") -> object:
        """The part of the task's code that decides results, in a form that JSON can hold."""

    def shown_code(self, task: "Task") -> str:
        """The code that says what to compute, for someone who is to write an entry."""


@dataclass(frozen=True)
class Task:
    """A problem to solve. It holds its own code, so that it can be sent to another machine."""

    name: str
    format: ProblemFormat
    root: Path  # the folder that it was read from
    files: Mapping[str, bytes]  # task.py, reference.py and whatever else lies beside an entry
    generator: str
    reference: str  # may be missing from a task that has a check
    tolerance: Tolerance
    shapes: Mapping[str, Shapes]  # by kind of device: "cuda" or "cpu"
    check: str | None = None  # names a function that decides in place of the reference and the tolerance
    description: str = ""
    default: bool = False
    work: str | None = None  # names a function from a shape to its operations and bytes
    writable: tuple[str, ...] = ()  # the inputs that an entry may change, such as `data[6]`
    scales: tuple[str, ...] = ()  # inputs that `doctor` makes sure no entry can ignore
    aliases: Mapping[str, str] = field(default_factory=dict)  # what `input_t` and `output_t` stand for
    full_range: Tolerance | None = None
    strict: bool = False
    updates: tuple[str, ...] = ()  # the inputs that are part of the result
    tolerance_for: Mapping[str, Tolerance] = field(default_factory=dict)  # by path, such as `result[1]`
    wider_dtype: bool = False
    seeds: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # its own, by the label of a shape
    written_shapes: Mapping[str, Shapes] | None = None  # with numbers in quotes still as text
    run_limit_s: float = DEFAULT_LIMITS["run_s"]
    build_limit_s: float = DEFAULT_LIMITS["build_s"]
    memory_limit_gb: float = DEFAULT_LIMITS["memory_gb"]
    multiple_of: Mapping[str, float] = field(default_factory=dict)
    input_names: tuple[str, ...] = ()  # for readers: what the items of `data` are called
    ranking_by: str = "geom"
    deadline: datetime | None = None
    templates: Mapping[str, str] = field(default_factory=dict)  # starters, by language
    # Shapes that competitors do not see, by kind of device.
    hidden_tests: Mapping[str, tuple[Shape, ...]] = field(default_factory=dict)
    # The reference as an entry, by the names in BASELINES. With these, a run is given its speed-up.
    baselines: Mapping[str, str] = field(default_factory=dict)
    # Whether the strong check takes the tolerance's place. Other tasks get it only if validation needs it.
    strong_check: bool = False
    fp64_reference: str = ""  # names the reference for inputs in fp64, if the usual one cannot take them
    prepare: str = ""  # names a function that does ahead what the reference's first call would do on the CPU
    # Names a function that gives the bytes of the reference's weights. The judge can then time it by itself.
    weight_bytes: str = ""
    # These replace some of `files` to make all of its inputs floats, for an entry that is written for that.
    cast_files: Mapping[str, bytes] = field(default_factory=dict)

    def with_cast_inputs(self) -> "Task":
        return replace(self, files={**self.files, **self.cast_files}, cast_files={})

    @property
    def may_change(self) -> tuple[str, ...]:
        """The inputs that an entry may write to."""
        return tuple(dict.fromkeys((*self.writable, *self.updates)))

    @property
    def accepts_wider_dtype(self) -> bool:
        return self.wider_dtype and not self.strict

    def score_us(self, times_us: Sequence[float]) -> float:
        """Combine the benchmark shapes' times into one score."""
        if self.ranking_by == "last":
            return times_us[-1]
        if self.ranking_by == "mean":
            return statistics.fmean(times_us)
        return statistics.geometric_mean(times_us)


def shape_label(shape: Shape) -> str:
    """A shape as people read and type it, such as `m=128 k=256`."""
    words = []
    for key, value in shape.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        words.append(f"{key}={text}")
    return " ".join(words)
