"""Comparing what an entry returned with what was expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harness.checking.error_map import map_errors
from harness.model.error_map import ErrorMap
from harness.model.task import Tolerance
from harness.model.verdict import Failure, Verdict
from harness.transport.tree import flatten, leaves, tensor_paths

_MOST_MAPS = 8
_TOP = "the result"


@dataclass(frozen=True)
class Mismatch:
    """What is wrong with a result."""

    text: str  # of the first output that is wrong
    maps: list[ErrorMap]  # one for each

    def failure(self, context: str = "") -> "WrongValues":
        return WrongValues(context + self.text, self.maps)


class WrongValues(Failure):
    """A `wrong` verdict that comes with maps of the wrong elements."""

    def __init__(self, reason: str, maps: list[ErrorMap]) -> None:
        super().__init__(Verdict.WRONG, reason)
        self.maps = maps


def mismatch_of(result: Any, expected: Any, tolerance: Tolerance) -> Mismatch | None:
    """Compare two results that are nested alike. None if they agree."""
    (got, outputs), (wanted, expected_tensors) = flatten(result), flatten(expected)
    for (path, (kind, value)), (_, (_, right)) in zip(leaves(got, _TOP), leaves(wanted, _TOP), strict=True):
        close = type(value) is type(right) is float and abs(
            value - right
        ) <= tolerance.atol + tolerance.rtol * abs(right)
        if kind == "value" and not (value == right or close):
            return Mismatch(f"{path} is {value!r:.80}; expected {right!r:.80}", [])
    return mismatch(outputs, expected_tensors, tensor_paths(wanted, _TOP), tolerance)


def mismatch(
    outputs: Sequence[Tensor], expected: Sequence[Tensor], names: Sequence[str], tolerance: Tolerance
) -> Mismatch | None:
    """Compare tensors element by element. None if they agree; a NaN or an infinity never does."""
    text, maps = "", list[ErrorMap]()
    for got, wanted, name in zip(outputs, expected, names, strict=True):
        # Beyond 2**53 two whole numbers can be the same as doubles.
        apart = (
            got != wanted
            if got.element_size() == 8 and not (got.is_floating_point() or got.is_complex())
            else None
        )
        got, wanted = as_doubles(got), as_doubles(wanted)
        allowed = tolerance.atol + tolerance.rtol * wanted.abs()
        if tolerance.atol_rms:
            allowed += tolerance.atol_rms * wanted.square().mean().sqrt()
        error = (got - wanted).abs()
        if apart is not None:
            error = error.maximum(apart)
        right = (error <= allowed) & (error < torch.inf)
        if not right.all() and len(maps) < _MOST_MAPS:
            text = text or _describe(name, got, wanted, allowed, ~right)
            maps.append(map_errors(name, ~right))
    return Mismatch(text, maps) if maps else None


def as_doubles(tensor: Tensor) -> Tensor:
    """Convert to fp64. A complex number becomes a pair, along a new last axis."""
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().double()


def _describe(name: str, got: Tensor, wanted: Tensor, allowed: Tensor, wrong: Tensor) -> str:
    excess = ((got - wanted).abs() - allowed).nan_to_num(torch.inf).masked_fill(~wrong, -1)
    worst = tuple(int(i) for i in torch.unravel_index(excess.argmax(), got.shape))
    hints = {
        "are NaN": got.isnan(),
        "are infinite": got.isinf(),
        "are zero": got == 0,
    }
    hint = next((f" (all of them {text})" for text, holds in hints.items() if holds[wrong].all()), "")
    return (
        f"{int(wrong.sum()):,} of {got.numel():,} elements of {name} are wrong{hint}; "
        f"the worst is {list(worst)}: got {float(got[worst]):.6g}, "
        f"expected {float(wanted[worst]):.6g} ± {float(allowed[worst]):.3g}"
    )
