"""Reading a YAML file, with errors that name the file, the key and the fix."""

import difflib
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UsageError

RANKINGS = ("geom", "mean", "last")
_INPUT_PATH = re.compile(r"data(\[[^\]]+\])*")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a key that stands twice. PyYAML would silently keep the last."""
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
        for at, key in enumerate(keys):
            if any(key.value == earlier.value for earlier in keys[:at]):
                raise ValueError(
                    f"`{key.value}` stands a second time in line {key.start_mark.line + 1}; keep one"
                )
        return super().construct_mapping(node, deep)


class YamlFile:
    """Base for readers of a YAML file. Each method checks one kind of value, and names the key at fault."""

    loader: type[yaml.SafeLoader] = _Loader
    # What to write for a key that is missing.
    examples: Mapping[str, str] = {}

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"

    def load(self) -> Any:
        try:
            return yaml.load(self.path.read_bytes(), self.loader)
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise UsageError(f"{self.name} is not valid YAML: {error}") from None

    def error(self, where: str, problem: str) -> UsageError:
        return UsageError(f"{self.name}, {where}: {problem}")

    def mapping(
        self, value: Any, where: str, required: Collection[str] = (), optional: Collection[str] | None = ()
    ) -> dict[str, Any]:
        """Check that a value is a mapping with the right keys. `optional=None` admits any key."""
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
                raise self.error(where, f"`{key}` is missing; add `{key}: {self.examples.get(key, '...')}`")
        return value

    def listed(self, value: Any, where: str, example: str) -> list[Any]:
        if not isinstance(value, list) or not value:
            raise self.error(where, f"must list at least one {example}")
        return value

    def numbers(self, value: Any, where: str, keys: Collection[str] | None) -> dict[str, float]:
        items = self.mapping(value, where, optional=keys).items()
        return {key: self.number(item, f"{where}.{key}") for key, item in items}

    def number(self, item: Any, where: str) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(item, bool) and 0 <= float(item) < math.inf:  # YAML 1.1 reads 1e-3 as a string
                return float(item)
        raise self.error(where, f"must be a number that is not negative, not {item!r}")

    def inputs(self, top: dict[str, Any], key: str) -> tuple[str, ...]:
        paths = top.get(key, [])
        if not isinstance(paths, list) or not all(_INPUT_PATH.fullmatch(str(path)) for path in paths):
            raise self.error(key, 'must list inputs, as in ["data[6]", "data[0][*][2]"]')
        return tuple(paths)

    def ranking(self, top: dict[str, Any], default: str) -> str:
        value = top.get("ranking_by") or default
        if value not in RANKINGS:
            raise self.error("ranking_by", f"must be one of {', '.join(RANKINGS)}, not {value!r}")
        return str(value)
