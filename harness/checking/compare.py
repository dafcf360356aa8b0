"""Comparing the values of a tensor or a number with the expected ones, whatever their dtype."""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.checking.error_map import map_errors
from harness.checking.mismatch import Mismatch
from harness.common.text import shorten
from harness.model.task import Tolerance
from harness.transport.forms import as_integers

_FP4 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_EXACT = Tolerance()
_PIECE_ELEMENTS = 1 << 24
# Of the tolerance. The rest is far more than fp32 can lose in rounding.
_WELL_WITHIN = 0.999


class _Worst(NamedTuple):
    """The wrong element to name in one piece of a tensor. Of several pieces', the least is named."""

    slack: float  # how far within its tolerance it is, so below zero
    place: list[int]
    values: str
    how_many: int  # of the piece's elements are wrong
    hints: list[str]  # what they all have in common


def is_whole(value: Any) -> bool:
    """Whether a tensor or value holds integers, booleans or anything else that is not rounded."""
    if isinstance(value, Tensor):
        return not (value.is_floating_point() or value.is_complex())
    return not isinstance(value, float | complex)


def compare(name: str, got: Any, wanted: Any, tolerance: Tolerance, brief: bool = False) -> Mismatch | None:
    """Say how `got` differs from `wanted`, or return None. A NaN or an infinity agrees only with the same.

    With `brief`, it stops at the first piece that is wrong, and does not say how.
    """
    if not isinstance(wanted, Tensor):
        if _numbers_agree(got, wanted, tolerance):
            return None
        return Mismatch(f"{name} is {_value_text(got)}; expected {_value_text(wanted)}")
    is_exact = is_whole(wanted) and tolerance == _EXACT
    atol = tolerance.atol
    if tolerance.atol_rms:
        atol += tolerance.atol_rms * _root_mean_square(wanted)
    if _is_well_within(got, wanted, atol, tolerance.rtol, brief):
        return None
    axis = _cut(wanted)[1]
    start = 0
    masks = []
    found = []
    for piece, right in zip(in_pieces(got, wanted.dtype), in_pieces(wanted), strict=True):
        wrong, worst = _compare_piece(piece, right, None if is_exact else (atol, tolerance.rtol))
        if worst and brief:
            return Mismatch(f"{name} is wrong")
        masks.append(wrong)
        if worst:
            place = list(worst.place)
            if place:  # a tensor with no axes has one piece
                place[axis] += start
            found.append(worst._replace(place=place))
        if right.dim():
            start += right.shape[axis]
    if not found:
        return None
    wrong = torch.cat(masks, axis) if len(masks) > 1 else masks[0]
    worst = min(found)
    common_hints = [hint for hint in worst.hints if all(hint in other.hints for other in found)]
    hint = f" ({common_hints[0]})" if common_hints else ""
    count = sum(it.how_many for it in found)
    text = (
        f"{count:,} of {wrong.numel():,} elements of {name} are wrong{hint}; "
        f"the {'first' if is_exact else 'worst'} is {worst.place}: {worst.values}"
    )
    return Mismatch(text, [map_errors(name, wrong)], wrong_share=count / wrong.numel())


def in_pieces(tensor: Tensor, dtype: torch.dtype | None = None) -> Iterator[Tensor]:
    """Yield a tensor `as_numbers`, a piece at a time: several GB of it would not fit as doubles."""
    return (as_numbers(piece.to(dtype or tensor.dtype)) for piece in split(tensor))


def as_numbers(tensor: Tensor) -> Tensor:
    """A tensor's values: floats as fp64, and raw bits as integers.

    A complex number becomes a pair along a new last axis, and packed FP4 is twice as long in its last.
    """
    tensor = tensor.detach()
    if tensor.dtype == torch.float4_e2m1fn_x2:
        codes = torch.atleast_1d(tensor.view(torch.uint8)).int()
        values = torch.tensor([*_FP4, *(-size for size in _FP4)], dtype=torch.float64, device=tensor.device)
        return values[torch.stack([codes & 15, codes >> 4], -1).flatten(-2)]
    if not is_whole(tensor):
        return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double()
    if tensor.dtype == torch.bool:
        return as_integers(tensor) != 0
    is_plain = (tensor.dtype.itemsize > 1 and "int" in str(tensor.dtype)) or tensor.dtype == torch.int8
    return tensor if is_plain else as_integers(tensor)


def split(tensor: Tensor) -> Sequence[Tensor]:
    """Views of a tensor that are each small enough to copy. Tensors of one shape are split alike."""
    return tensor.detach().split(*_cut(tensor)) if tensor.numel() > _PIECE_ELEMENTS else [tensor.detach()]


def _cut(tensor: Tensor) -> tuple[int, int]:
    """The length of a piece, and the axis that it is cut along: the first that is long enough."""
    count = max(1, math.ceil(tensor.numel() / _PIECE_ELEMENTS))
    shape = tensor.shape or (1,)
    axis = next(axis for axis, length in enumerate(shape) if length >= min(count, max(shape)))
    return max(1, shape[axis] // count), axis


def _is_well_within(got: Tensor, wanted: Tensor, atol: float, rtol: float, brief: bool) -> bool:
    """A quick check in fp32, at a third of the cost. It passes nothing near the limit, and no NaN."""
    if wanted.dtype not in (torch.float16, torch.bfloat16, torch.float32) or not wanted.numel() or rtol > 1:
        return False
    peaks = []
    for piece, right in zip(split(got), map(Tensor.float, split(wanted)), strict=True):
        error = (piece.to(wanted.dtype) - right).abs_()
        peaks.append(error.sub_(right.abs(), alpha=rtol * _WELL_WITHIN).max())
        if brief and not peaks[-1] < atol * _WELL_WITHIN:
            return False
    return float(torch.stack(peaks).max()) < atol * _WELL_WITHIN


def _root_mean_square(tensor: Tensor) -> float:
    """The root mean square of a tensor's finite values."""
    squares = 0.0
    count = 0
    for piece in map(Tensor.double, in_pieces(tensor)):
        squares += float(piece.nan_to_num(0, 0, 0).square().sum())
        count += int(piece.isfinite().sum())
    return math.sqrt(squares / (count or 1))


def _compare_piece(
    got: Tensor, wanted: Tensor, tolerances: tuple[float, float] | None
) -> tuple[Tensor, _Worst | None]:
    """The mask of the wrong elements, and the worst. With no absolute and relative tolerance, bits count."""
    if tolerances is None:
        wrong = as_integers(got) != as_integers(wanted)
    else:
        allowed = wanted.double().abs().mul_(tolerances[1]).add_(tolerances[0])
        error = _distance(got, wanted) if is_whole(wanted) else (got - wanted).abs_()
        wrong = ~((error <= allowed) & (error < torch.inf))
    if not wrong.any():
        return wrong, None
    if not is_whole(wanted):
        wrong &= (got != wanted) & ~(got.isnan() & wanted.isnan())
    how_many = int(wrong.sum())
    if not how_many:
        return wrong, None
    excess = (error - allowed).nan_to_num(torch.inf) if tolerances else wrong.double()
    excess = excess.masked_fill(~wrong, -1)
    # Not torch's own function, which takes seconds to import SymPy.
    index = tuple(int(at) for at in np.unravel_index(int(excess.argmax()), got.shape))
    values = _pair_text(got[index].item(), wanted[index].item())
    margin = float(allowed[index]) if tolerances else 0.0
    if 0 < margin < torch.inf:
        values += f" ± {margin:.3g}"
    return wrong, _Worst(-float(excess[index]), list(index), values, how_many, _hints(got, wanted, wrong))


def _distance(got: Tensor, wanted: Tensor) -> Tensor:
    """The absolute differences of two tensors of integers, exact even where doubles are not."""
    rough = (got.double() - wanted.double()).abs()
    if got.element_size() < 8:
        return rough
    return torch.where(rough < 2**52, (as_integers(got) - as_integers(wanted)).abs().double(), rough)


def _numbers_agree(got: Any, wanted: Any, tolerance: Tolerance) -> bool:
    if got == wanted:
        return True
    if isinstance(wanted, float | complex) and not cmath.isfinite(wanted):
        return cmath.isnan(got) and cmath.isnan(wanted)
    if tolerance == _EXACT or not isinstance(wanted, int | float | complex):
        return False
    return bool(abs(got - wanted) <= tolerance.atol + (tolerance.rtol + tolerance.atol_rms) * abs(wanted))


def _hints(got: Tensor, wanted: Tensor, wrong: Tensor) -> list[str]:
    """Say what all the wrong elements have in common, such as being zero."""
    hints = {"all of them are zero": as_integers(got) == 0}
    if got.is_floating_point():
        hints = {
            "the reference has NaN at all of them, which may be the task's fault": wanted.isnan(),
            "all of them are NaN": got.isnan(),
            "all of them are infinite": got.isinf(),
            "all of them are zero": got == 0,
        }
    return [text for text, holds in hints.items() if holds[wrong].all()]


def _pair_text(got: Any, wanted: Any) -> str:
    """Print two elements, with enough digits to show that they differ."""
    if isinstance(got, float) and f"{got:.6g}" != f"{wanted:.6g}":
        return f"got {got:.6g}, expected {wanted:.6g}"
    return f"got {got}, expected {wanted}"


def _value_text(value: Any) -> str:
    is_too_long_for_decimal = isinstance(value, int) and value.bit_length() > 4096
    return shorten(hex(value) if is_too_long_for_decimal else repr(value), 200)
