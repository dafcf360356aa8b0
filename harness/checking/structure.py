"""Matching the parts of a result with those of the reference's, by nesting, dtype and size."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.checking.task_functions import Outcome
from harness.model.cause import Cause
from harness.model.task import Task
from harness.transport.forms import Form, dtype_name


class Pair(NamedTuple):
    """A tensor or plain value of a result, beside the expected one."""

    path: str
    got: Any
    wanted: Any


class FormsDiffer(Exception):
    """Two results are not alike in form. The message says how."""

    def __init__(self, message: str, cause: Cause = Cause.STRUCTURE) -> None:
        super().__init__(message)
        self.cause = cause


def outcome_pairs(task: Task, expected: Outcome, outcome: Outcome) -> list[Pair]:
    """Pair all that is compared with the reference's: a result, and the inputs that are part of it."""
    found: list[Pair] = []
    # A reference that only updates its inputs returns nothing, and an entry may then return anything.
    only_updates = expected.result is None and task.updates
    if not task.check and not only_updates:
        found += pairs(outcome.result, expected.result, "the result", task.accepts_wider_dtype)
    for path in outcome.updates:  # an entry may add attributes of its own, but no items
        if path not in expected.updates and str(path).endswith("]"):
            raise FormsDiffer(f"{path!s:.200} is there after the call, and not after the reference's")
    for path, wanted in expected.updates.items():
        found += pairs(outcome.updates.get(path), wanted, path, False)
    return found


def pairs(got: Any, wanted: Any, path: str, wider_dtype: bool) -> Iterator[Pair]:
    """Pair the leaves of two results, or raise FormsDiffer. In `got`, a `Form` may stand for a tensor."""
    got = _array_as_tensor(got)
    wanted = _array_as_tensor(wanted)
    if _kind(got) != _kind(wanted):
        raise FormsDiffer(f"{path} is {_in_words(got)}; expected {_in_words(wanted)}")
    if isinstance(wanted, tuple | list):
        _require(len(got) == len(wanted), f"{path} has a count of {len(got)}; expected {len(wanted)}")
        for index, item in enumerate(wanted):
            yield from pairs(got[index], item, f"{path}[{index}]", wider_dtype)
    elif isinstance(wanted, dict | SimpleNamespace):
        got_parts = got if isinstance(got, dict) else vars(got)
        wanted_parts = wanted if isinstance(wanted, dict) else vars(wanted)
        other_keys = f"{path} has the keys {list(got_parts)!r:.300}; expected {list(wanted_parts)}"
        _require(got_parts.keys() == wanted_parts.keys(), other_keys)
        for key, item in wanted_parts.items():
            step = f"[{key!r}]" if isinstance(wanted, dict) else f".{key}"
            yield from pairs(got_parts[key], item, path + step, wider_dtype)
    else:
        if isinstance(wanted, Tensor):
            _require_form(got if isinstance(got, Form) else Form.of(got), Form.of(wanted), path, wider_dtype)
        yield Pair(path, got, wanted)


def _array_as_tensor(value: Any) -> Any:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _kind(value: Any) -> type:
    """The type that a value is compared as: a `Form` counts as a tensor, and a tuple as a list."""
    if isinstance(value, Form):
        return Tensor
    if isinstance(value, tuple):
        return list
    return type(value)


def _in_words(value: Any) -> str:
    if value is None:
        return "None"
    name = {Tensor: "tensor", SimpleNamespace: "object"}.get(_kind(value), _kind(value).__name__)
    if name == "list":
        container = "tuple" if isinstance(value, tuple) else "list"
        name = f"{container} of {len(value)}"
    article = "an" if name[0] in "io" else "a"
    return f"{article} {name}"


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise FormsDiffer(problem)


def _require_form(got: Form, wanted: Form, path: str, wider_dtype: bool) -> None:
    if got.device != wanted.device:
        raise FormsDiffer(f"{path} is on device {got.device}; expected {wanted.device}", Cause.DEVICE)
    is_wider = _is_wider(got.dtype, wanted.dtype)
    if got.dtype != wanted.dtype and not (wider_dtype and is_wider):
        message = f"{path} has dtype {dtype_name(got.dtype)}; expected {dtype_name(wanted.dtype)}"
        raise FormsDiffer(message, Cause.WIDER_DTYPE if is_wider else Cause.DTYPE)
    if got.shape != wanted.shape:
        raise FormsDiffer(f"{path} has shape {[*got.shape]}; expected {[*wanted.shape]}", Cause.SHAPE)


def _is_wider(got: torch.dtype, wanted: torch.dtype) -> bool:
    unpacked = wanted.is_floating_point and wanted != torch.float4_e2m1fn_x2
    return unpacked and got.is_floating_point and got.itemsize > wanted.itemsize
