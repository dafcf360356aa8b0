"""How far one tensor of floats is from another."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

from harness.checking.compare import split

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# Squares of smaller values vanish in fp32.
_SMALLEST_QUICK_SCALE = 1e-12


@dataclass(frozen=True)
class Distance:
    """The differences between two tensors. A NaN or an infinity is infinitely far from all but the same."""

    rms: float  # their root mean square
    largest: float
    scale: float  # the root mean square of the finite values that were expected

    def is_over(self, share: float) -> bool:
        return self.rms > share * self.scale


def has_floats(value: Any) -> bool:
    """Whether a part of a result is a tensor that `measure` can take."""
    return isinstance(value, Tensor) and value.dtype in FLOATS and value.numel() > 0


def measure(got: Tensor, wanted: Tensor) -> Distance:
    """The distance of `got` from `wanted`, once it is rounded to the same dtype."""
    quick = _measure(got, wanted, careful=False)
    if math.isfinite(quick.rms) and _SMALLEST_QUICK_SCALE < quick.scale < math.inf:
        return quick
    return _measure(got, wanted, careful=True)


def _measure(got: Tensor, wanted: Tensor, careful: bool) -> Distance:
    wide = torch.float64 if careful else torch.promote_types(wanted.dtype, torch.float32)
    rows = []
    for piece, right in zip(split(got), split(wanted), strict=True):
        piece = piece.to(wanted.dtype)
        right = right.to(wide)
        difference = piece - right
        if careful:
            difference = difference.nan_to_num(math.inf, math.inf, math.inf)
            difference = difference.masked_fill((piece == right) | (piece.isnan() & right.isnan()), 0)
            right = right.nan_to_num(0, 0, 0)
        norms = vector_norm(difference), vector_norm(difference, math.inf), vector_norm(right)
        rows.append(torch.stack(norms))
    differences, largest, sizes = zip(*torch.stack(rows).tolist(), strict=True)
    root = math.sqrt(wanted.numel())
    return Distance(math.hypot(*differences) / root, max(largest), math.hypot(*sizes) / root)
