"""The keys of `tasks/NAME.yml`, and the values that each may have."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, model_validator

from harness.common import clock
from harness.formats.schema import (
    MAPPING,
    Flag,
    InputPaths,
    Number,
    OutputTolerances,
    Ranking,
    Section,
    Text,
    ToleranceSection,
    at_least_one,
    if_empty,
    such_that,
    worded,
)
from harness.model.shape import as_list
from harness.model.task import DEFAULT_LIMITS

_SET_BY_JUDGE = ("seed", "device", "full_range")
_EXAMPLE_DEADLINE = "2026-03-01T18:00:00+01:00"
_EXAMPLE_TESTS = "[{m: 128, k: 256}]"
_EXAMPLE_BENCHMARKS = "[{m: 4096, k: 4096}]"


def _require_sizes(shape: dict[str, Any]) -> dict[str, Any]:
    for key, sizes in shape.items():
        if key in _SET_BY_JUDGE:
            raise ValueError(f"the judge sets `{key}`; remove it")
        if not all(isinstance(size, int | float | str) for size in as_list(sizes)):
            raise ValueError(f"{key} must be a number, a word or a list of them")
    return shape


def _read_deadline(value: Any) -> datetime | None:
    if not value:
        return None
    text = re.sub(r" (?=[-+Z])", "", str(value).replace("UTC", "Z"))
    try:
        return clock.read(text)
    except ValueError:
        raise ValueError(f"{value} is not an instant with a zone; write it as {_EXAMPLE_DEADLINE}") from None


_PythonName = Annotated[
    StrictStr, such_that(str.isidentifier), worded("must be a Python name, not {value!r}")
]
_Names = Annotated[list[StrictStr], Field(strict=True), worded("must list names, as in [a, b, c]")]
_Shape = Annotated[dict[str, Any], MAPPING, AfterValidator(_require_sizes)]
_Shapes = Annotated[list[_Shape], at_least_one("shape, such as `- {m: 128, k: 256}`")]


class Limits(Section):
    """The time and the memory that an entry may take."""

    run_s: Number = DEFAULT_LIMITS["run_s"]
    build_s: Number = DEFAULT_LIMITS["build_s"]
    memory_gb: Number = DEFAULT_LIMITS["memory_gb"]

    @model_validator(mode="after")
    def _require_above_zero(self) -> "Limits":
        if 0 in (self.run_s, self.build_s, self.memory_gb):
            raise ValueError("must be above zero")
        return self


class CpuShapes(Section):
    """The smaller shapes that take the place of a task's own on a CPU."""

    tests: _Shapes = Field(examples=[_EXAMPLE_TESTS])
    benchmarks: _Shapes = Field(examples=[_EXAMPLE_BENCHMARKS])
    hidden_tests: _Shapes = Field(default_factory=list)


class TaskFile(Section):
    """The top level of a task file. docs/tasks.md says what each key means."""

    generator: _PythonName = Field(examples=["a function of task.py"])
    tests: _Shapes = Field(examples=[_EXAMPLE_TESTS])
    benchmarks: _Shapes = Field(examples=[_EXAMPLE_BENCHMARKS])
    description: Text = ""
    default: Flag = False
    work: _PythonName = ""
    input_names: _Names = Field(default_factory=list)
    writable: InputPaths = Field(default_factory=list)
    scales: InputPaths = Field(default_factory=list)
    input_t: _PythonName = ""
    output_t: _PythonName = ""
    full_range: Annotated[ToleranceSection | None, MAPPING] = None
    strict: Flag = False
    limits: Annotated[Limits | None, MAPPING] = None
    multiple_of: Annotated[dict[str, Number], MAPPING] = Field(default_factory=dict)
    cpu: Annotated[CpuShapes | None, MAPPING] = None
    ranking_by: Annotated[Ranking, if_empty("geom")] = "geom"
    deadline: Annotated[datetime | None, BeforeValidator(_read_deadline)] = None
    reference: _PythonName = Field("", examples=["a function of reference.py"])
    tolerance: Annotated[ToleranceSection | None, MAPPING] = Field(
        None, examples=["{rtol: 0.001, atol: 0.001}"]
    )
    tolerance_for: OutputTolerances = Field(default_factory=dict)
    check: _PythonName = ""
    updates: InputPaths = Field(default_factory=list)
    wider_dtype: Flag = False
    hidden_tests: _Shapes = Field(default_factory=list)

    @model_validator(mode="after")
    def _require_reference_and_tolerance(self) -> "TaskFile":
        """A check can take the place of both, except for inputs that are part of the result."""
        if not self.check or self.updates:
            if not self.reference:
                raise self.missing("reference")
            if self.tolerance is None:
                raise self.missing("tolerance")
        return self
