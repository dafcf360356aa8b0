"""A task, as its YAML file states it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The keyword arguments of a task's generator, less the seed and the device.
Shape = Mapping[str, Any]


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - expected| <= atol + atol_rms * rms(expected) + rtol * |expected|."""

    rtol: float = 0.0
    atol: float = 0.0
    atol_rms: float = 0.0


@dataclass(frozen=True)
class Shapes:
    tests: tuple[Shape, ...]
    benchmarks: tuple[Shape, ...]


@dataclass(frozen=True)
class Task:
    name: str
    root: Path  # the folder of task.py and reference.py
    description: str
    default: bool
    generator: str
    reference: str
    work: str | None  # names a function from a shape to its operations and bytes
    writable: tuple[str, ...]  # the inputs that an entry may change, such as `data[6]`
    scales: tuple[str, ...]  # inputs that `doctor` makes sure no entry can ignore
    aliases: Mapping[str, str]  # what `input_t` and `output_t` stand for in this task
    tolerance: Tolerance
    full_range: Tolerance | None
    strict: bool
    run_limit_s: float
    build_limit_s: float
    memory_limit_gb: float
    shapes: Mapping[str, Shapes]  # by kind of device: "cuda" or "cpu"
    multiple_of: Mapping[str, float]
    input_names: tuple[str, ...]  # for readers: what the items of `data` are called


def shape_label(shape: Shape) -> str:
    return " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in shape.items()
    )
