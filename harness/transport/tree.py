"""Nestings of tuples, lists and dicts, split into their tensors and a skeleton that JSON can carry."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

# One of ["tensor", index], ["value", x], ["tuple", [...]], ["list", [...]] and ["dict", {...}].
Skeleton = list[Any]


def flatten(value: Any) -> tuple[Skeleton, list[Tensor]]:
    tensors: list[Tensor] = []
    return _visit(value, tensors), tensors


# Not a closure: one that calls itself is a cycle, and would hold the tensors until the collector ran.
def _visit(node: Any, tensors: list[Tensor]) -> Skeleton:
    if isinstance(node, Tensor):
        tensors.append(node)
        return ["tensor", len(tensors) - 1]
    if isinstance(node, tuple | list):
        return ["tuple" if isinstance(node, tuple) else "list", [_visit(item, tensors) for item in node]]
    if isinstance(node, dict) and all(isinstance(key, str) for key in node):
        return ["dict", {key: _visit(item, tensors) for key, item in node.items()}]
    if node is None or isinstance(node, int | float | str):
        return ["value", node]
    raise TypeError(f"a {type(node).__name__} cannot be handed to an entry or expected of one")


def unflatten(skeleton: Skeleton, tensors: Sequence[Tensor]) -> Any:
    kind, content = skeleton
    if kind == "tensor":
        return tensors[content]
    if kind == "value":
        return content
    if kind == "dict":
        return {key: unflatten(item, tensors) for key, item in content.items()}
    items = [unflatten(item, tensors) for item in content]
    return tuple(items) if kind == "tuple" else items


def leaves(skeleton: Skeleton, path: str) -> list[tuple[str, Skeleton]]:
    """Each tensor and plain value, with how Python would name it, such as `data[0][2]`."""
    kind, content = skeleton
    if kind in ("tensor", "value"):
        return [(path, skeleton)]
    children = content.items() if kind == "dict" else enumerate(content)
    return [found for key, item in children for found in leaves(item, f"{path}[{key!r}]")]


def tensor_paths(skeleton: Skeleton, path: str) -> list[str]:
    return [found for found, (kind, _) in leaves(skeleton, path) if kind == "tensor"]


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of `patterns`, such as `data[0][*]`, names this tensor or something that holds it."""
    return any(re.match(re.escape(pattern).replace(r"\*", r"[^\]]+"), path) for pattern in patterns)
