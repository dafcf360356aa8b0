"""Reading a YAML file of limited size, with errors that name the file and the key."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from harness.common.errors import UsageError

TOP_LEVEL = "the top level"
_LIMIT_BYTES = 256 << 10
_MOST_LEVELS = 20
_MOST_VALUES = 100_000  # with every alias written out
_NO_BREAK_SPACE = "\u00a0"
_ODD_SPACES = {
    r"^ *\t[ \t]*[^\s#]": "is indented with a tab",
    rf"^ *-?{_NO_BREAK_SPACE}|\w *:{_NO_BREAK_SPACE}|^[^#]*[{{,]{_NO_BREAK_SPACE}\w+:": (
        "has a no-break space, as text copied from a page often does"
    ),
}
# libyaml's, where PyYAML was built with it, is ten times as fast.
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _UniqueKeyLoader(_SafeLoader):  # type: ignore[misc]
    """A loader that refuses a key which stands twice. PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise ValueError(
                        f"`{key.value}` stands a second time in line {key.start_mark.line + 1}; keep one"
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Size(NamedTuple):
    """How many values a node stands for, and how many levels of collections."""

    values: int
    levels: int


_SCALAR_SIZE = _Size(values=1, levels=0)


@dataclass
class _OpenCollection:
    """A list or a mapping whose end the parser has not reached yet."""

    anchor: str | None
    values_before: int
    levels_below: int = 0


class YamlFile:
    """A YAML file, under the name that messages give it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"

    def error(self, where: str, problem: str) -> UsageError:
        """The error to raise for a mistake at the key `where`."""
        return UsageError(f"{self.name}, {where}: {problem}")

    def load(self, allow_repeated_keys: bool = False) -> Any:
        """Parse the file into plain data."""
        try:
            with self.path.open("rb") as file:
                content = file.read(_LIMIT_BYTES + 1)
            if len(content) > _LIMIT_BYTES:
                raise UsageError(f"{self.name} is over the limit of {_LIMIT_BYTES >> 10} KB for such a file")
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        try:
            self._require_small(content)
            data = yaml.load(content, _SafeLoader if allow_repeated_keys else _UniqueKeyLoader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            cause = _odd_space_in(content) if isinstance(error, yaml.YAMLError) else ""
            raise UsageError(f"{self.name} is not valid YAML: {cause or error}") from None
        # To YAML a no-break space is a letter, so a file with one may parse, and mean something else.
        if _has_no_break_key(data) and _odd_space_in(content):
            raise UsageError(f"{self.name} is not valid YAML: {_odd_space_in(content)}")
        return data

    def _require_small(self, content: bytes) -> None:
        """Refuse deep nesting, and aliases that multiply, before anything is built of them."""
        values = 0
        top_level_nodes = 0
        key = TOP_LEVEL
        opened: list[_OpenCollection] = []
        anchors: dict[str | None, _Size] = {}
        for event in yaml.parse(content, _SafeLoader):
            if isinstance(event, yaml.NodeEvent) and len(opened) == 1:
                is_key = top_level_nodes % 2 == 0
                top_level_nodes += 1
                if is_key:
                    key = str(getattr(event, "value", key))[:80]

            levels = 0  # of the node that this event completes
            if isinstance(event, yaml.ScalarEvent):
                values += 1
            elif isinstance(event, yaml.AliasEvent):
                if any(collection.anchor == event.anchor for collection in opened):
                    raise self.error(key, f"the alias *{event.anchor} stands inside itself")
                size = anchors.get(event.anchor, _SCALAR_SIZE)
                values += size.values
                levels = size.levels
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append(_OpenCollection(event.anchor, values_before=values))
                values += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                closed = opened.pop()
                levels = closed.levels_below + 1
                anchors[closed.anchor] = _Size(values - closed.values_before, levels)
            if opened:
                opened[-1].levels_below = max(opened[-1].levels_below, levels)

            if len(opened) + levels > _MOST_LEVELS:
                raise self.error(key, f"it is nested deeper than the limit of {_MOST_LEVELS} levels")
            if values > _MOST_VALUES:
                limit = f"the limit of {_MOST_VALUES:,} values"
                raise self.error(key, f"with its aliases written out, the file is over {limit}")


def _odd_space_in(content: bytes) -> str:
    """Name the first line with what looks like a space and is none to YAML. Return "" if there is none."""
    for number, line in enumerate(content.decode(errors="replace").split("\n"), 1):
        for pattern, problem in _ODD_SPACES.items():
            if re.search(pattern, line):
                return f"line {number} {problem}; use plain spaces"
    return ""


def _has_no_break_key(data: Any) -> bool:
    """Whether a no-break space has become part of a key, or has made text of what should be a mapping."""
    if isinstance(data, dict):
        values = [value for key, value in data.items() if key != "description"]
        return any(_NO_BREAK_SPACE in str(key) for key in data) or _has_no_break_key(values)
    if isinstance(data, list):
        return any(map(_has_no_break_key, data))
    return isinstance(data, str) and re.match(rf"\w+:{_NO_BREAK_SPACE}|-?{_NO_BREAK_SPACE}", data) is not None
