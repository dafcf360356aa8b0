"""Splits a result into its tensors and a skeleton that JSON can carry, so that it need not be pickled."""

import collections
import functools
from collections.abc import Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.transport.forms import dtype_name, dtype_named
from harness.transport.paths import attributes

# [kind, content]. A leaf is a "tensor" or an "array" with its index, a "value", or one of `_ENCODED`.
# A "tuple" or "list" has its items; a "dict", "named" tuple or "object" has [key, item] pairs.
Skeleton = list[Any]
_PLAIN = (type(None), bool, int, float, str)
# Values that JSON lacks. Python refuses to write a very long integer in decimal.
_ENCODED: dict[str, tuple[type, Any, Any]] = {
    "int": (int, hex, lambda text: int(text, 16)),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "dtype": (torch.dtype, dtype_name, dtype_named),
}
_EXACT_TYPES = (
    Tensor,
    torch.nn.Parameter,
    np.ndarray,
    list,
    dict,
    collections.OrderedDict,
    collections.defaultdict,
)


class SubclassInResult(TypeError):
    """A result holds a subclass of a tensor or container, which could put its work off until it is read."""


def flatten(value: Any, subclasses: bool = True) -> tuple[Skeleton, list[Tensor]]:
    """Split a nested value into its skeleton and its tensors. Raises TypeError for what cannot be split."""
    tensors: list[Tensor] = []
    try:
        return _visit(value, tensors, subclasses), tensors
    except RecursionError:
        raise TypeError("something holds itself") from None


# Not a closure: one that calls itself is a cycle, and would hold the tensors until the collector ran.
def _visit(node: Any, tensors: list[Tensor], subclasses: bool) -> Skeleton:
    # The usual containers come first, since `isinstance` is slow for torch's classes, and results are timed.
    if type(node) is tuple or type(node) is list:
        return [type(node).__name__, [_visit(item, tensors, subclasses) for item in node]]
    if type(node) is dict and not node:
        return ["dict", []]
    if not subclasses and type(node) not in _EXACT_TYPES and isinstance(node, _EXACT_TYPES):
        base = next(kind for kind in _EXACT_TYPES if isinstance(node, kind))
        raise SubclassInResult(f"a {type(node).__name__}, a subclass of {base.__name__}")
    if isinstance(node, Tensor):
        if node.layout != torch.strided or node.is_nested or node.is_quantized:
            raise TypeError("a tensor is sparse, nested or quantized; expected a dense tensor")
        tensors.append(node.resolve_conj().resolve_neg())  # its bytes alone must say what it holds
        return ["tensor", len(tensors) - 1]
    if isinstance(node, np.ndarray):
        tensors.append(torch.from_numpy(node.copy()))
        return ["array", len(tensors) - 1]
    if isinstance(node, tuple | list):
        # Read directly, bypassing any method that a named tuple overrides.
        items = [*tuple.__iter__(node)] if isinstance(node, tuple) else node
        names = getattr(type(node), "__match_args__", ())
        is_named_tuple = 0 < len(names) == len(items)
        if not is_named_tuple:
            return _visit(tuple(items) if isinstance(node, tuple) else list(items), tensors, subclasses)
        kind = "named"
        parts = dict(zip(names, items, strict=True))
    elif isinstance(node, dict) and all(type(key) in _PLAIN for key in node):
        kind = "dict"
        parts = node
    else:
        leaf = _leaf(node.item() if isinstance(node, np.generic) else node)
        if leaf:
            return leaf
        named = None if isinstance(node, dict) else attributes(node)
        if named is None:
            allowed = "tensors and plain values, alone or in tuples, lists, dicts and objects"
            raise TypeError(f"this {type(node).__name__} cannot cross between processes; use {allowed}")
        kind = "object"
        parts = named
    return [kind, [[key, _visit(item, tensors, subclasses)] for key, item in parts.items()]]


def _leaf(value: Any) -> Skeleton | None:
    for name, (kind, encode, _) in _ENCODED.items():
        if isinstance(value, kind) and not isinstance(value, bool):
            return [name, encode(value)]
    if isinstance(value, str | Enum):
        return ["value", str.__str__(value) if isinstance(value, str) else repr(value)]
    if isinstance(value, float):
        return ["value", float(value)]
    if isinstance(value, _PLAIN):
        return ["value", value]
    return None


def unflatten(skeleton: Skeleton, tensors: Sequence[Any]) -> Any:
    """Rebuild a nested value. It makes only plain values and containers, whatever the skeleton says."""
    kind, content = skeleton
    if kind in ("tensor", "array"):
        tensor = tensors[content]
        return tensor.cpu().numpy() if kind == "array" and isinstance(tensor, Tensor) else tensor
    if kind == "value" and isinstance(content, _PLAIN):
        return content
    if kind in _ENCODED:
        return _ENCODED[kind][2](content)
    if kind in ("tuple", "list"):
        items = [unflatten(item, tensors) for item in content]
        return tuple(items) if kind == "tuple" else items
    parts = {key: unflatten(item, tensors) for key, item in content}
    if kind == "named":
        return _named_tuple(*parts)(*parts.values())
    if kind == "object":
        return SimpleNamespace(**parts)
    if kind == "dict":
        return parts
    raise KeyError(kind)


@functools.lru_cache(256)
def _named_tuple(*names: str) -> Any:
    return collections.namedtuple("Named", names, rename=True)
