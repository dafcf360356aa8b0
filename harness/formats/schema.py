"""What the pydantic models of YAML task files share: a base class, types of value, and the wording of errors.

A validator raises ValueError with the text that the user is to see, and `validate` adds the file and the key.
"""

import difflib
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from harness.formats.yamlfile import TOP_LEVEL, YamlFile
from harness.model.task import Tolerance

# What may follow `data` or `result` in the path of a tensor, as in `[0][*].weight`.
_PATH_STEPS = r"(\[[^\]]+\]|\.\w+)*"


def missing_key(key: str, example: str = "...") -> str:
    """The message for a mapping that lacks a key."""
    return f"`{key}` is missing; add `{key}: {example}`"


def require_mapping(value: Any) -> Any:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise ValueError("must be a mapping of names to values")
    return value


def worded(message: str) -> WrapValidator:
    """Give every mistake in a value this message, in which `{value!r}` stands for what was written."""

    def reword(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message.format(value=value)) from None

    return WrapValidator(reword)


def such_that(holds: Callable[[Any], object]) -> AfterValidator:
    """Refuse a value for which `holds` is false. A `worded` after it gives the message."""

    def require(value: Any) -> Any:
        if not holds(value):
            raise ValueError
        return value

    return AfterValidator(require)


def if_empty(default: Any) -> BeforeValidator:
    """Take a key that is written with no value, or with an empty one, to mean `default`."""
    return BeforeValidator(lambda value: value or default)


def at_least_one(item: str) -> BeforeValidator:
    """Require a list that is not empty. `item` says what it should list."""

    def require(value: Any) -> Any:
        if not isinstance(value, list) or not value:
            raise ValueError(f"must list at least one {item}")
        return value

    return BeforeValidator(require)


class Section(BaseModel):
    """A mapping in a YAML file. The first of a field's `examples` is what to write if the key is missing."""

    # Most commands read one format only, and sections are built as part of the model that holds them.
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _word_mistakes_in_keys(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Report an unknown key before a missing one, since the one is often the other, mistyped."""
        require_mapping(value)
        try:
            return handler(value)
        except ValidationError as invalid:
            own = [error for error in invalid.errors() if len(error["loc"]) == 1]
            unknown = [str(error["loc"][0]) for error in own if error["type"] == "extra_forbidden"]
            missing = [str(error["loc"][0]) for error in own if error["type"] == "missing"]
            if unknown:
                raise cls.unknown(unknown[0]) from None
            if missing:
                raise cls.missing(missing[0]) from None
            raise

    @classmethod
    def unknown(cls, key: str) -> ValueError:
        """The error for a key that this section does not have."""
        close = difflib.get_close_matches(key, cls.model_fields, 1)
        hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(cls.model_fields)}"
        return ValueError(f"unknown key `{key}`; {hint}")

    @classmethod
    def missing(cls, key: str) -> ValueError:
        """The error for a key that this section needs."""
        examples = cls.model_fields[key].examples or ["..."]
        return ValueError(missing_key(key, examples[0]))


_Section = TypeVar("_Section", bound=Section)


def validate(model: type[_Section], content: Any, file: YamlFile) -> _Section:
    """Validate the content of a file. Raises UsageError for the first mistake."""
    try:
        return model.model_validate(content)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]]
        where = "".join(steps).removeprefix(".") or TOP_LEVEL
        problem = first.get("ctx", {}).get("error", first["msg"])
        raise file.error(where, str(problem)) from None


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError
    return value


def _require_output_paths(value: Any) -> Any:
    for path in require_mapping(value):
        if not re.fullmatch(f"(result|data){_PATH_STEPS}", path):
            raise ValueError(f'`{path}` names no output; write it as "result[1]" or "data[0]"')
    return value


MAPPING = BeforeValidator(require_mapping)
_RankingName = Literal["geom", "mean", "last"]

Flag = Annotated[StrictBool, worded("must be true or false, not {value!r}")]
Text = Annotated[Any, AfterValidator(lambda value: "" if value is None else str(value))]
# It may be given as text, since YAML 1.1 reads 1e-3 as a string.
Number = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(_refuse_boolean),
    worded("must be a number that is not negative, not {value!r}"),
]
Ranking = Annotated[
    _RankingName, worded(f"must be one of {', '.join(get_args(_RankingName))}, not {{value!r}}")
]
_InputPath = Annotated[StrictStr, such_that(lambda path: re.fullmatch(f"data{_PATH_STEPS}", path))]
InputPaths = Annotated[
    list[_InputPath],
    Field(strict=True),
    if_empty([]),
    worded('must list inputs, as in ["data[6]", "data[0][*][2]"]'),
]


class ToleranceSection(Section):
    """A tolerance as a task file gives it."""

    rtol: Number = 0.0
    atol: Number = 0.0
    atol_rms: Number = 0.0

    def as_tolerance(self) -> Tolerance:
        return Tolerance(self.rtol, self.atol, self.atol_rms)


# The value of `tolerance_for`, which gives single outputs a tolerance of their own.
OutputTolerances = Annotated[
    dict[str, ToleranceSection], BeforeValidator(_require_output_paths), if_empty({})
]
