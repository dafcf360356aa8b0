"""Reading a YAML file, with errors that name the file, the key and the fix."""

import difflib
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from harness.common.errors import UsageError
from harness.model.shape import as_list, read_value
from harness.model.task import Shape, Shapes, Tolerance

RANKINGS = ("geom", "mean", "last")
_LIMIT_BYTES = 256 << 10
_MOST_LEVELS = 20
_MOST_VALUES = 100_000  # with every alias written out
_STEPS = r"(\[[^\]]+\]|\.\w+)*"
_NUMERAL = re.compile(r"\s*[-+]?(0|[1-9]\d{0,30})?(\.\d+)?(?<=\d)([eE][-+]?\d{1,2})?\s*")
# libyaml's, where PyYAML was built with it, is ten times as fast.
SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuse a key that stands twice. PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise ValueError(
                        f"`{key.value}` stands a second time in line {key.start_mark.line + 1}; keep one"
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class YamlFile:
    """Base for readers of a YAML file. Each method checks one kind of value, and names the key at fault."""

    loader: Any = _Loader
    # What to write for a key that is missing.
    examples: Mapping[str, str] = {}

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"

    def load(self) -> Any:
        try:
            with self.path.open("rb") as file:
                content = file.read(_LIMIT_BYTES + 1)
            if len(content) > _LIMIT_BYTES:
                raise UsageError(f"{self.name} is over the limit of {_LIMIT_BYTES >> 10} KB for such a file")
            self._require_small(content)
            return yaml.load(content, self.loader)
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise UsageError(f"{self.name} is not valid YAML: {error}") from None

    def _require_small(self, content: bytes) -> None:
        """Refuse deep nesting, and aliases that multiply, before anything is built of them."""
        count, top_items, key = 0, 0, "the top level"
        opened: list[tuple[str | None, int, int]] = []  # an anchor, the count before, and the levels below
        anchors: dict[str | None, tuple[int, int]] = {}  # the values and the levels that each stands for
        for event in yaml.parse(content, SafeLoader):
            values = levels = 0
            if isinstance(event, yaml.NodeEvent):
                if len(opened) == 1 and (top_items := top_items + 1) % 2:
                    key = str(getattr(event, "value", key))[:80]
                values, levels = (
                    anchors.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
                )
                if isinstance(event, yaml.AliasEvent) and event.anchor in [anchor for anchor, *_ in opened]:
                    raise self.error(key, f"the alias *{event.anchor} stands inside itself")
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count, 0))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before, below = opened.pop()
                anchors[anchor] = count - before, (levels := below + 1)
            if opened:
                opened[-1] = (*opened[-1][:2], max(opened[-1][2], levels))
            if len(opened) + levels > _MOST_LEVELS:
                raise self.error(key, f"it is nested deeper than the limit of {_MOST_LEVELS} levels")
            if (count := count + values) > _MOST_VALUES:
                raise self.error(
                    key,
                    f"with its aliases written out, the file is over the limit of {_MOST_VALUES:,} values",
                )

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

    def text(self, top: dict[str, Any], key: str) -> str:
        return "" if top.get(key) is None else str(top[key])

    def inputs(self, top: dict[str, Any], key: str) -> tuple[str, ...]:
        paths = top.get(key) or []
        if not isinstance(paths, list) or not all(re.fullmatch(f"data{_STEPS}", str(path)) for path in paths):
            raise self.error(key, 'must list inputs, as in ["data[6]", "data[0][*][2]"]')
        return tuple(paths)

    def tolerance(self, value: Any, where: str) -> Tolerance:
        return Tolerance(**self.numbers(value, where, ("rtol", "atol", "atol_rms")))

    def tolerances(self, top: dict[str, Any]) -> dict[str, Tolerance]:
        """Read `tolerance_for`, which gives single outputs a tolerance of their own."""
        given = self.mapping(top.get("tolerance_for") or {}, "tolerance_for", optional=None)
        for path in given:
            if not re.fullmatch(f"(result|data){_STEPS}", path):
                raise self.error(
                    "tolerance_for", f'`{path}` names no output; write it as "result[1]" or "data[0]"'
                )
        return {path: self.tolerance(value, f"tolerance_for.{path}") for path, value in given.items()}

    def ranking(self, top: dict[str, Any], default: str) -> str:
        value = top.get("ranking_by") or default
        if value not in RANKINGS:
            raise self.error("ranking_by", f"must be one of {', '.join(RANKINGS)}, not {value!r}")
        return str(value)


def with_numbers(shapes: Shapes, code: Collection[bytes]) -> Shapes:
    """Read sizes such as `"1024"` as numbers, and `1e-5` too, which YAML takes for text.

    Text stays text if the task's code has it in quotes, or if other shapes have words under that key.
    """

    def is_numeral(text: str) -> bool:
        quoted = (f'"{text}"'.encode(), f"'{text}'".encode())
        return bool(_NUMERAL.fullmatch(text)) and not any(it in file for it in quoted for file in code)

    every = [
        (key, as_list(value)) for shape in (*shapes.tests, *shapes.benchmarks) for key, value in shape.items()
    ]
    wordy = {key for key, sizes in every if any(isinstance(it, str) and not is_numeral(it) for it in sizes)}

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(read, value)]
        return read_value(value) if isinstance(value, str) and is_numeral(value) else value

    def read_all(listed: Sequence[Shape]) -> tuple[Shape, ...]:
        return tuple({key: it if key in wordy else read(it) for key, it in shape.items()} for shape in listed)

    return Shapes(read_all(shapes.tests), read_all(shapes.benchmarks))
