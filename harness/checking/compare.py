"""Comparing the values of a tensor or a number with the expected ones, whatever their dtype."""

import cmath
from typing import Any

import torch
from torch import Tensor

from harness.checking.error_map import map_errors
from harness.checking.mismatch import Mismatch
from harness.model.task import Tolerance
from harness.text import shorten
from harness.transport.forms import as_integers

_FP4 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_EXACT = Tolerance()


def is_whole(value: Any) -> bool:
    """Whether a tensor or value holds integers, booleans or anything else that is not rounded."""
    if isinstance(value, Tensor):
        return not (value.is_floating_point() or value.is_complex())
    return not isinstance(value, float | complex)


def compare(name: str, got: Any, wanted: Any, tolerance: Tolerance) -> Mismatch | None:
    """None if they agree. A NaN or an infinity agrees only with the same."""
    if not isinstance(wanted, Tensor):
        if _numbers_agree(got, wanted, tolerance):
            return None
        return Mismatch(f"{name} is {_value_text(got)}; expected {_value_text(wanted)}")
    got = got if got.dtype == wanted.dtype else got.to(wanted.dtype)
    whole, got, wanted = is_whole(wanted), as_numbers(got), as_numbers(wanted)
    if whole and tolerance == _EXACT:
        wrong, error, allowed = as_integers(got) != as_integers(wanted), None, None
    else:
        doubles = wanted.double()
        allowed = tolerance.atol + tolerance.rtol * doubles.abs()
        if tolerance.atol_rms:
            squares = doubles.nan_to_num(0, 0, 0).square().sum()
            allowed += tolerance.atol_rms * (squares / doubles.isfinite().sum()).sqrt()
        error = _distance(got, wanted) if whole else (got - wanted).abs()
        wrong = ~((error <= allowed) & (error < torch.inf))
        if not whole and wrong.any():
            wrong &= (got != wanted) & ~(got.isnan() & wanted.isnan())
    if not wrong.any():
        return None
    excess = wrong.double() if error is None or allowed is None else (error - allowed).nan_to_num(torch.inf)
    worst = tuple(int(i) for i in torch.unravel_index(excess.masked_fill(~wrong, -1).argmax(), got.shape))
    margin = float(allowed[worst]) if allowed is not None else 0.0
    text = (
        f"{int(wrong.sum()):,} of {got.numel():,} elements of {name} are wrong{_hint(got, wanted, wrong)}; "
        f"the {'first' if error is None else 'worst'} is {list(worst)}: "
        f"{_told_apart(got[worst].item(), wanted[worst].item())}"
    )
    text += f" ± {margin:.3g}" if 0 < margin < torch.inf else ""
    return Mismatch(text, [map_errors(name, wrong)])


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


def _distance(got: Tensor, wanted: Tensor) -> Tensor:
    """How far apart integers are. Beyond 2**53, two that differ can be the same as doubles."""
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


def _hint(got: Tensor, wanted: Tensor, wrong: Tensor) -> str:
    hints = {"all of them are zero": as_integers(got) == 0}
    if got.is_floating_point():
        hints = {
            "the reference has NaN at all of them, which may be the task's fault": wanted.isnan(),
            "all of them are NaN": got.isnan(),
            "all of them are infinite": got.isinf(),
            "all of them are zero": got == 0,
        }
    return next((f" ({text})" for text, holds in hints.items() if holds[wrong].all()), "")


def _told_apart(got: Any, wanted: Any) -> str:
    """Print two elements, with enough digits to show that they differ."""
    if isinstance(got, float) and f"{got:.6g}" != f"{wanted:.6g}":
        return f"got {got:.6g}, expected {wanted:.6g}"
    return f"got {got}, expected {wanted}"


def _value_text(value: Any) -> str:
    return shorten(hex(value) if isinstance(value, int) and value.bit_length() > 4096 else repr(value), 200)
