"""Reading and checking `tasks/*.yml`."""

import difflib
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from harness.competition.shape import as_list, broken_promise
from harness.competition.task import Shape, Shapes, Task, Tolerance
from harness.errors import UsageError

_REQUIRED = ("generator", "reference", "tolerance", "tests", "benchmarks")
_ALIASES = ("input_t", "output_t")
_OPTIONAL = (
    *("description", "default", "work", "input_names", "writable", "scales", *_ALIASES),
    *("full_range", "strict", "limits", "multiple_of", "cpu"),
)
_INPUT_PATH = re.compile(r"data(\[[^\]]+\])*")
# The slowest public entry that we know compiles in 4.5 minutes on two cores.
_DEFAULT_LIMITS = {"run_s": 120.0, "build_s": 600.0, "memory_gb": 32.0}


def read_task(path: Path) -> Task:
    return _TaskFile(path).task()


class _TaskFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"

    def task(self) -> Task:
        top = self.mapping(self.load(), "the top level", _REQUIRED, _OPTIONAL)
        limits = _DEFAULT_LIMITS | self.numbers(top.get("limits", {}), "limits", _DEFAULT_LIMITS)
        if not all(limits.values()):
            raise self.error("limits", "must be above zero")
        multiples = self.numbers(top.get("multiple_of", {}), "multiple_of", None)
        on_gpu = self.shapes(top, "", multiples)
        on_cpu = on_gpu
        if "cpu" in top:
            on_cpu = self.shapes(self.mapping(top["cpu"], "cpu", ("tests", "benchmarks")), "cpu.", multiples)
        if self.flag(top, "strict") and "full_range" not in top:
            raise self.error("strict", "makes the full-range check binding, so add `full_range`")
        return Task(
            name=self.path.stem,
            root=self.path.parent.parent,
            description=str(top.get("description", "")),
            default=self.flag(top, "default"),
            generator=self.identifier(top, "generator"),
            reference=self.identifier(top, "reference"),
            work=self.identifier(top, "work") if "work" in top else None,
            writable=self.inputs(top, "writable"),
            scales=self.inputs(top, "scales"),
            aliases={key: self.identifier(top, key) for key in _ALIASES if key in top},
            tolerance=self.tolerance(top, "tolerance"),
            full_range=self.tolerance(top, "full_range") if "full_range" in top else None,
            strict=self.flag(top, "strict"),
            run_limit_s=limits["run_s"],
            build_limit_s=limits["build_s"],
            memory_limit_gb=limits["memory_gb"],
            shapes={"cuda": on_gpu, "cpu": on_cpu},
            multiple_of=multiples,
            input_names=self.names(top, "input_names"),
        )

    def load(self) -> Any:
        try:
            return yaml.safe_load(self.path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        except (yaml.YAMLError, ValueError) as error:
            raise UsageError(f"{self.name} is not valid YAML: {error}") from None

    def error(self, where: str, problem: str) -> UsageError:
        return UsageError(f"{self.name}, {where}: {problem}")

    def mapping(
        self, value: Any, where: str, required: Collection[str] = (), optional: Collection[str] | None = ()
    ) -> dict[str, Any]:
        """`optional=None` admits any key."""
        if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
            raise self.error(where, "must be a mapping of names to values")
        if optional is not None:
            known = [*required, *optional]
            for key in value.keys() - known:
                close = difflib.get_close_matches(key, known, 1)
                hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(known)}"
                raise self.error(where, f"unknown key `{key}`; {hint}")
        for key in required:
            if key not in value:
                raise self.error(where, f"`{key}` is missing")
        return value

    def numbers(self, value: Any, where: str, keys: Collection[str] | None) -> dict[str, float]:
        numbers = {}
        for key, item in self.mapping(value, where, optional=keys).items():
            try:
                # YAML 1.1 reads 1e-3 as a string.
                numbers[key] = math.nan if isinstance(item, bool) else float(item)
            except (TypeError, ValueError):
                numbers[key] = math.nan
            if not 0 <= numbers[key] < math.inf:
                raise self.error(f"{where}.{key}", f"must be a number that is not negative, not {item!r}")
        return numbers

    def tolerance(self, top: dict[str, Any], key: str) -> Tolerance:
        return Tolerance(**self.numbers(top[key], key, ("rtol", "atol", "atol_rms")))

    def flag(self, top: dict[str, Any], key: str) -> bool:
        value = top.get(key, False)
        if not isinstance(value, bool):
            raise self.error(key, f"must be true or false, not {value!r}")
        return value

    def identifier(self, top: dict[str, Any], key: str) -> str:
        value = top[key]
        if not isinstance(value, str) or not value.isidentifier():
            raise self.error(key, f"must be a Python name, not {value!r}")
        return value

    def names(self, top: dict[str, Any], key: str) -> tuple[str, ...]:
        names = top.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.error(key, "must list names, as in [a, b, c]")
        return tuple(names)

    def inputs(self, top: dict[str, Any], key: str) -> tuple[str, ...]:
        paths = top.get(key, [])
        if not isinstance(paths, list) or not all(_INPUT_PATH.fullmatch(str(path)) for path in paths):
            raise self.error(key, 'must list inputs, as in ["data[6]", "data[0][*][2]"]')
        return tuple(paths)

    def shapes(self, section: dict[str, Any], prefix: str, multiples: dict[str, float]) -> Shapes:
        lists = []
        for key in ("tests", "benchmarks"):
            items = section[key]
            if not isinstance(items, list) or not items:
                raise self.error(prefix + key, "must list at least one shape, such as `- {m: 128, k: 256}`")
            lists.append(tuple(self.shape(s, f"{prefix}{key}[{i}]", multiples) for i, s in enumerate(items)))
        return Shapes(*lists)

    def shape(self, value: Any, where: str, multiples: dict[str, float]) -> Shape:
        shape = self.mapping(value, where, required=multiples, optional=None)
        for key, sizes in shape.items():
            if key in ("seed", "device", "full_range"):
                raise self.error(where, f"the judge sets `{key}`; remove it")
            for size in as_list(sizes):
                if not isinstance(size, int | float | str):
                    raise self.error(where, f"{key} must be a number, a word or a list of them")
                if rule := broken_promise(key, size, multiples):
                    raise UsageError(f"{key}={size} in {self.name}, {where}, {rule}")
        return shape
