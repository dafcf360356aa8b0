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


class Differs(Exception):
    """Two results are not alike in form. The message says how."""

    def __init__(self, message: str, cause: Cause = Cause.STRUCTURE) -> None:
        super().__init__(message)
        self.cause = cause


def outcome_pairs(task: Task, expected: Outcome, outcome: Outcome) -> list[Pair]:
    """Pair all that is compared with the reference's: a result, and the inputs that are part of it."""
    found: list[Pair] = []
    # A reference that only updates its inputs returns nothing, and an entry may then return anything.
    if not task.check and not (expected.result is None and task.updates):
        found += pairs(outcome.result, expected.result, "the result", task.accepts_wider_dtype)
    for path in outcome.updates:  # an entry may add attributes of its own, but no items
        if path not in expected.updates and str(path).endswith("]"):
            raise Differs(f"{path!s:.200} is there after the call, and not after the reference's")
    for path, wanted in expected.updates.items():
        found += pairs(outcome.updates.get(path), wanted, path, False)
    return found


def pairs(got: Any, wanted: Any, path: str, wider_dtype: bool) -> Iterator[Pair]:
    """Pair the leaves of two results, or raise Differs. In `got`, a `Form` may stand for a tensor."""
    got, wanted = (torch.from_numpy(it) if isinstance(it, np.ndarray) else it for it in (got, wanted))
    if _kind(got) != _kind(wanted):
        raise Differs(f"{path} is {_in_words(got)}; expected {_in_words(wanted)}")
    if isinstance(wanted, tuple | list):
        _require(len(got) == len(wanted), f"{path} has a count of {len(got)}; expected {len(wanted)}")
        for index, item in enumerate(wanted):
            yield from pairs(got[index], item, f"{path}[{index}]", wider_dtype)
    elif isinstance(wanted, dict | SimpleNamespace):
        ours, theirs = (it if isinstance(it, dict) else vars(it) for it in (got, wanted))
        _require(ours.keys() == theirs.keys(), f"{path} has the keys {[*ours]!r:.300}; expected {[*theirs]}")
        for key, item in theirs.items():
            step = f"[{key!r}]" if isinstance(wanted, dict) else f".{key}"
            yield from pairs(ours[key], item, path + step, wider_dtype)
    else:
        if isinstance(wanted, Tensor):
            _require_form(got if isinstance(got, Form) else Form.of(got), Form.of(wanted), path, wider_dtype)
        yield Pair(path, got, wanted)


def _kind(value: Any) -> type:
    return Tensor if isinstance(value, Form) else list if isinstance(value, tuple) else type(value)


def _in_words(value: Any) -> str:
    if value is None:
        return "None"
    name = {Tensor: "tensor", SimpleNamespace: "object"}.get(_kind(value), _kind(value).__name__)
    name = f"{'tuple' if isinstance(value, tuple) else name} of {len(value)}" if name == "list" else name
    return f"{'an' if name[0] in 'io' else 'a'} {name}"


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise Differs(problem)


def _require_form(got: Form, wanted: Form, path: str, wider_dtype: bool) -> None:
    if got.device != wanted.device:
        raise Differs(f"{path} is on device {got.device}; expected {wanted.device}", Cause.DEVICE)
    is_wider = _is_wider(got.dtype, wanted.dtype)
    if got.dtype != wanted.dtype and not (wider_dtype and is_wider):
        message = f"{path} has dtype {dtype_name(got.dtype)}; expected {dtype_name(wanted.dtype)}"
        raise Differs(message, Cause.WIDER_DTYPE if is_wider else Cause.DTYPE)
    if got.shape != wanted.shape:
        raise Differs(f"{path} has shape {[*got.shape]}; expected {[*wanted.shape]}", Cause.SHAPE)


def _is_wider(got: torch.dtype, wanted: torch.dtype) -> bool:
    unpacked = wanted.is_floating_point and wanted != torch.float4_e2m1fn_x2
    return unpacked and got.is_floating_point and got.itemsize > wanted.itemsize
