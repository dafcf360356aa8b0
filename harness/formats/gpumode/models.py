"""The keys that we read of GPU MODE's task.yml and competition files.

The models are as lenient as GPU MODE is, since these files are to be taken as they stand.
"""

import json
from contextlib import suppress
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from harness.common import clock
from harness.formats.gpumode.defaults import DEFAULT_TIMEOUT_S, DEFAULT_WRITABLE
from harness.formats.schema import (
    MAPPING,
    InputPaths,
    Number,
    OutputTolerances,
    Ranking,
    Section,
    Text,
    at_least_one,
    if_empty,
)

_DEADLINE_LAYOUTS = ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")


def _as_json_holds_it(case: dict[str, Any]) -> Any:
    try:
        return json.loads(json.dumps(case))
    except (TypeError, ValueError):
        raise ValueError("values must be numbers, words, booleans or lists") from None


def _read_deadline(value: Any) -> datetime | None:
    if not value:
        return None
    text = value.isoformat(" ") if isinstance(value, datetime) else str(value).strip()
    for layout in _DEADLINE_LAYOUTS:
        with suppress(ValueError):
            return datetime.strptime(text.replace("T", " "), layout).replace(tzinfo=timezone.utc)
    try:
        return clock.read(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time; write 2026-03-01 or 2026-03-01 18:00, in UTC") from None


_AnyAsText = Annotated[Any, AfterValidator(str)]
_Case = Annotated[dict[str, Any], MAPPING, AfterValidator(_as_json_holds_it)]
_Cases = Annotated[list[_Case], at_least_one("case, such as `- {size: 1024, seed: 1}`")]
_Timeout = Annotated[Number, if_empty(DEFAULT_TIMEOUT_S)]
_Deadline = Annotated[datetime | None, BeforeValidator(_read_deadline)]


class _LenientSection(Section):
    """A section whose other keys are passed over."""

    model_config = ConfigDict(extra="ignore")


class ProblemKind(_LenientSection):
    """The keys of a task.yml that say whether we can judge it at all. They are checked before the rest."""

    lang: Any = None
    multi_gpu: Any = None

    @field_validator("lang")
    @classmethod
    def _require_python(cls, lang: Any) -> Any:
        if lang and str(lang).lower() != "py":
            raise ValueError(f"`{lang}` problems cannot be judged; entries must be Python (`py`)")
        return lang

    @field_validator("multi_gpu")
    @classmethod
    def _require_one_gpu(cls, multi_gpu: Any) -> Any:
        if multi_gpu:
            raise ValueError("such problems cannot be judged; an entry gets one GPU")
        return multi_gpu


class ListedFile(_LenientSection):
    """A file to lay beside an entry: its name there, and its path from the problem's folder."""

    name: _AnyAsText = Field(examples=["NAME"])
    source: _AnyAsText = Field(examples=["PATH"])


_ListedFiles = Annotated[list[ListedFile], at_least_one("`{name, source}`")]


class ProblemFile(_LenientSection):
    """The top level of a problem's task.yml."""

    files: Annotated[_ListedFiles | None, if_empty(None)] = None
    templates: Any = None  # paths by language; anything else is passed over
    benchmarks: _Cases = Field(examples=["[{size: 1024, seed: 1}]"])
    tests: Annotated[_Cases | None, if_empty(None)] = None
    test_timeout: _Timeout = DEFAULT_TIMEOUT_S
    benchmark_timeout: _Timeout = DEFAULT_TIMEOUT_S
    ranked_timeout: _Timeout = DEFAULT_TIMEOUT_S
    description: Text = ""
    updates: InputPaths = Field(default_factory=list)
    tolerance_for: OutputTolerances = Field(default_factory=dict)
    ranking_by: Annotated[Ranking, if_empty("last")] = "last"
    writable: InputPaths = Field(default=list(DEFAULT_WRITABLE))


class ListedProblem(_LenientSection):
    """One problem of a competition file."""

    name: _AnyAsText = Field(examples=["NAME"])
    directory: _AnyAsText = Field(examples=["PATH"])
    deadline: _Deadline = None


class CompetitionFile(_LenientSection):
    """The top level of a competition file."""

    deadline: _Deadline = None
    problems: Annotated[list[ListedProblem], at_least_one("`{name, directory}`")] = Field(
        examples=["[{name: vectoradd, directory: problems/vectoradd}]"]
    )
