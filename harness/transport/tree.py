"""Splits nested tuples, lists and dicts into their tensors and a skeleton that JSON can carry."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

# A leaf is ["tensor", index], ["value", x] or ["dtype", name].
# A branch is ["tuple", [...]], ["list", [...]], or "dict" or "named" with [[key, ...], ...].
Skeleton = list[Any]
PLAIN = (type(None), bool, int, float, str)


def flatten(value: Any) -> tuple[Skeleton, list[Tensor]]:
    """Split a nested value into its skeleton and its tensors. Raise TypeError for an unsupported type."""
    tensors: list[Tensor] = []
    return _visit(value, tensors), tensors


# Not a closure: one that calls itself is a cycle, and would hold the tensors until the collector ran.
def _visit(node: Any, tensors: list[Tensor]) -> Skeleton:
    if isinstance(node, Tensor) and node.layout == torch.strided and not node.is_nested:
        tensors.append(node.resolve_conj().resolve_neg())  # its bytes alone must say what it holds
        return ["tensor", len(tensors) - 1]
    if isinstance(node, tuple) and 0 < len(names := getattr(node, "__match_args__", ())) == len(node):
        return ["named", [[name, _visit(item, tensors)] for name, item in zip(names, node, strict=True)]]
    if isinstance(node, tuple | list):
        return ["tuple" if isinstance(node, tuple) else "list", [_visit(item, tensors) for item in node]]
    if isinstance(node, dict) and all(type(key) in PLAIN for key in node):
        return ["dict", [[key, _visit(item, tensors)] for key, item in node.items()]]
    if isinstance(node, torch.dtype):
        return ["dtype", str(node).removeprefix("torch.")]
    if isinstance(value := plain(node), PLAIN):
        return ["value", value]
    what = "an nn.Module" if isinstance(node, torch.nn.Module) else f"this {type(node).__name__}"
    allowed = "dense tensors and plain values, alone or in tuples, lists and dicts"
    raise TypeError(f"{what} cannot cross between processes; use {allowed}")


def plain(node: Any) -> Any:
    """Convert a NumPy scalar to a Python one, and leave anything else unchanged."""
    return node.item() if isinstance(node, np.generic) and type(node).__module__ == "numpy" else node


def unflatten(skeleton: Skeleton, tensors: Sequence[Any], values: Iterator[Any] | None = None) -> Any:
    """Rebuild a nested value from its skeleton and tensors.

    If given, `values` replace the skeleton's plain values, in order.
    """
    kind, content = skeleton
    if kind == "tensor":
        return tensors[content]
    if kind == "value":
        return content if values is None else next(values)
    if kind == "dtype":
        return dtype_named(content)
    if kind in ("dict", "named"):
        by_key = {key: unflatten(item, tensors, values) for key, item in content}
        return by_key if kind == "dict" else _named_tuple(*by_key)(*by_key.values())
    items = [unflatten(item, tensors, values) for item in content]
    return tuple(items) if kind == "tuple" else items


@functools.cache
def _named_tuple(*names: str) -> Any:
    return collections.namedtuple("Named", names, rename=True)


def dtype_named(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise ValueError(f"there is no dtype {name}")
    return dtype


def leaves(skeleton: Skeleton, path: str) -> list[tuple[str, Skeleton]]:
    """List a skeleton's leaves, each with its Python path, such as `data[0][2]`."""
    kind, content = skeleton
    if kind in ("tensor", "value", "dtype"):
        return [(path, skeleton)]
    content = [item for _, item in content] if kind == "named" else content
    children = content if kind == "dict" else enumerate(content)
    return [found for key, item in children for found in leaves(item, f"{path}[{key!r}]")]


def tensor_paths(skeleton: Skeleton, path: str) -> list[str]:
    return [found for found, (kind, _) in leaves(skeleton, path) if kind == "tensor"]


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of `patterns`, such as `data[0][*]`, names this tensor or something that holds it."""
    return any(re.match(re.escape(pattern).replace(r"\*", r"[^\]]+"), path) for pattern in patterns)
