"""Validating the arguments of `Judge.run` and `Judge.run_many`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError

from harness.common.errors import UsageError
from harness.model.job import LONGEST_LIMIT_S, MODES, Options
from harness.model.task import BASELINES

_Model = TypeVar("_Model", bound=BaseModel)
# pydantic's own `str` refuses a lone surrogate, which a model can write, and which must get a verdict.
_Text = InstanceOf[str]
_Seconds = Annotated[float, Field(gt=0)]
_NOT_TEXT = "`{name}` must be text, not {value!r:.60}"
_NOT_A_LIMIT = "a time limit must be a number above zero, not {value!r}"
# What a caller is told of a wrong value, by the argument's name.
_PROBLEMS = {
    "files": "`files` must map the names of helper files to their text",
    "mode": f"the mode {{value!r}} is not one of {', '.join(MODES)}",
    "baseline": f"the baseline {{value!r}} is not one of {', '.join(BASELINES)}",
    "seed": "`seed` must be a whole number from 0 to 2**63 - 1, not {value!r:.60}",
    "timeout_s": _NOT_A_LIMIT,
    "build_timeout_s": _NOT_A_LIMIT,
    "min_own_share": "`min_own_share` must be a number from 0 to 1, not {value!r:.60}",
    "original": "`original` must be True or False, not {value!r:.60}",
}


class Item(BaseModel):
    """One source to judge, and what it is called."""

    model_config = ConfigDict(strict=True)

    source: _Text
    files: Mapping[_Text, _Text] | None
    task: _Text | None
    problem: _Text | None
    name: _Text | None
    author: _Text


class Settings(BaseModel):
    """How to judge it."""

    model_config = ConfigDict(strict=True)

    mode: Literal["test", "benchmark", "leaderboard"]
    shape: _Text | None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None
    timeout_s: _Seconds | None
    build_timeout_s: _Seconds | None
    baseline: Literal["eager", "compile"]
    min_own_share: Annotated[float, Field(ge=0, le=1)] | None
    original: bool

    def options(self, confinement: Options) -> Options:
        return Options(
            mode=self.mode,
            seed=self.seed,
            shape=self.shape,
            run_limit_s=self.timeout_s and min(self.timeout_s, LONGEST_LIMIT_S),
            build_limit_s=self.build_timeout_s and min(self.build_timeout_s, LONGEST_LIMIT_S),
            sandbox=confinement.sandbox,
            require_sandbox=confinement.require_sandbox,
            baseline=self.baseline,
            min_own_share=self.min_own_share or 0.0,  # so that every run on a GPU has a reward
            original=self.original,
        )


def validated(model: type[_Model], arguments: Mapping[str, Any]) -> _Model:
    """The model of those arguments that it has fields for. Raises a UsageError that names a wrong one."""
    try:
        return model.model_validate({name: arguments[name] for name in model.model_fields})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise UsageError(_PROBLEMS.get(name, _NOT_TEXT).format(name=name, value=arguments[name])) from None
