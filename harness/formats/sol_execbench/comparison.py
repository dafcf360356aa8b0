"""Comparing one output with the reference's, by SOL-ExecBench's rules or by flashinfer-bench's."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from harness.model.cause import Cause
from harness.model.complaint import Complaint

# flashinfer-bench's absolute and relative tolerance.
_FLASHINFER_TOLERANCE = 0.01


def compare_as_sol_execbench(got: Tensor, wanted: Tensor, tolerance: Mapping[str, Any]) -> Complaint:
    """Apply a workload's `tolerance`, which has all of its keys."""
    got, wanted = _comparable(got), _comparable(wanted)
    if tolerance["allow_negative_inf"]:
        counts = ~(got.isneginf() & wanted.isneginf())
        got, wanted = got[counts], wanted[counts]
    if not wanted.numel():
        return Complaint("", errors=(0.0, 0.0))
    error = (got - wanted).abs_()
    largest = float(error.max())
    if not largest < torch.inf:
        has_nan = got.isnan().any() or wanted.isnan().any()
        return _not_finite(Cause.NAN if has_nan else Cause.INFINITY)
    if wanted.any() and not got.any():
        norm = float(torch.linalg.vector_norm(wanted))
        return Complaint("all is zero", Cause.VALUES, (norm, norm))

    magnitude = wanted.abs()
    wrong = error > tolerance["max_atol"] + tolerance["max_rtol"] * magnitude
    relative = error.div_(magnitude.clamp_(min=tolerance["max_atol"])).nan_to_num_(0)
    errors = largest, float(relative.max())
    cap = tolerance["max_error_cap"]
    too_many = _too_many(wrong, tolerance["required_matched_ratio"], errors)
    if not too_many and cap is not None and largest > cap:
        return Complaint(f"an error of {largest:.3g} is over the cap of {cap}", Cause.VALUES, errors)
    return too_many


def compare_as_flashinfer(got: Tensor, wanted: Tensor, needed_share: float) -> Complaint:
    """Compare the elements at which the reference is finite. Any value passes at the others."""
    got, wanted = _comparable(got), _comparable(wanted)
    if not wanted.numel():
        return Complaint("", errors=(0.0, 0.0))
    is_free = ~wanted.isfinite()
    got, wanted = got.masked_fill(is_free, 0), wanted.masked_fill(is_free, 0)
    if not got.isfinite().all():
        return _not_finite(Cause.INFINITY if got.isinf().any() else Cause.NAN)
    error = (got - wanted).abs_()
    relative = error / (wanted.abs() + 1e-8)
    wrong = (error > _FLASHINFER_TOLERANCE) & (relative > _FLASHINFER_TOLERANCE)
    errors = float(error.nan_to_num_().max()), float(relative.nan_to_num_().max())
    return _too_many(wrong, needed_share, errors)


def _comparable(tensor: Tensor) -> Tensor:
    """A tensor's values in a type that holds them all. FP4 is compared by its bytes."""
    if tensor.dtype == torch.float4_e2m1fn_x2:
        tensor = tensor.view(torch.uint8)
    fits_fp32 = tensor.itemsize < 4 or tensor.dtype == torch.float32
    return tensor.to(torch.float32 if fits_fp32 else torch.float64)


def _not_finite(cause: Cause) -> Complaint:
    return Complaint(f"there is {'a NaN' if cause is Cause.NAN else 'an infinity'}", cause, (0.0, 0.0))


def _too_many(wrong: Tensor, needed_share: float, errors: tuple[float, float]) -> Complaint:
    """Complain if too few elements are right."""
    count = int(wrong.sum())
    if 1 - count / wrong.numel() >= needed_share:
        return Complaint("", errors=errors)
    tally = f"{count:,} of {wrong.numel():,} elements are wrong, by up to {errors[0]:.3g}"
    return Complaint(f"{tally}; {100 * needed_share:g}% must be right", Cause.VALUES, errors)
