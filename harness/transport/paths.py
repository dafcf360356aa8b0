"""Finding the parts of a nested value by their Python paths, such as `data[0].weight`."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

_COMPARABLE = Tensor, np.ndarray, np.generic, int, float, complex, str, type(None)


def walk(node: Any, path: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each tensor and each value without parts, with its path."""
    if id(node) in above:
        return
    if isinstance(node, Tensor):
        yield path, node
        parts = [(".grad", node.grad)] if node.is_leaf and node.grad is not None else []
    elif isinstance(node, tuple | list | dict):
        items = node.items() if isinstance(node, dict) else enumerate(node)
        parts = [(f"[{key!r}]", item) for key, item in items]
    else:
        named = attributes(node)
        if named is None:
            yield path, node
            return
        parts = [(f".{name}", item) for name, item in named.items()]
    for step, item in parts:
        yield from walk(item, path + step, (*above, id(node)))


def attributes(node: Any) -> dict[str, Any] | None:
    """What a config object or a module holds, by name. None for anything else."""
    if isinstance(node, nn.Module):
        public = {
            name: item for name, item in vars(node).items() if name[0] != "_" or isinstance(item, Tensor)
        }
        return public | node._parameters | node._buffers | node._modules
    if isinstance(node, type | ModuleType | Enum | int | float | str):
        return None
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name, None) for field in dataclasses.fields(node)}
    if callable(node):
        return None
    slots = getattr(type(node), "__slots__", ())
    if slots:
        return {name: getattr(node, name, None) for name in slots}
    return getattr(node, "__dict__", None)


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of `patterns`, such as `data[0][*]`, names this path or something that holds it."""
    return any(_compiled(pattern).match(path) for pattern in patterns)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern.replace('"', "'")).replace(r"\*", r"[^\]]+") + r"(?!\w)")


def updated_in(data: Any, patterns: Iterable[str]) -> dict[str, Any]:
    """The tensors, arrays and plain values that a task's `updates` names, by path."""
    found = walk(data, "data") if patterns else ()
    return {path: it for path, it in found if isinstance(it, _COMPARABLE) and matches(path, patterns)}
