"""The values of a workload's `random` inputs. A problem's tolerances are meant for these distributions."""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

_Device = torch.device | str
# The midpoints between FP4's magnitudes.
_FP4_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_SAYS_BINARY = re.compile(r"binary|\{0, 1\}|0 or 1|1\.0 for valid|0\.0 for masked")
# The inputs of a state-space model that are uniform, and their ranges.
_DECAYS = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "A_cumsum": (-0.1, 0.0), "g": (-5.0, 0.0)}


def draw_by_type(sizes: Sequence[int], dtype: torch.dtype, device: _Device) -> Tensor:
    """Draw an input as both formats do if its name says nothing."""
    if dtype == torch.bool:
        return torch.randint(2, sizes, dtype=dtype, device=device)
    if not dtype.is_floating_point:
        limit = 128 if dtype == torch.int8 else 1024
        return torch.randint(-limit, limit, sizes, dtype=dtype, device=device)
    if dtype.itemsize > 1:
        return torch.randn(sizes, dtype=dtype, device=device)
    values = torch.randn(sizes, device=device)
    if dtype == torch.float4_e2m1fn_x2:
        return _packed_as_fp4(values)
    return values.clamp_(-2, 2).to(dtype)


def draw_by_name(
    name: str, description: str, sizes: Sequence[int], dtype: torch.dtype, device: _Device
) -> Tensor:
    """Draw an input as SOL-ExecBench does, which goes by its name and its description."""
    if not dtype.is_floating_point or dtype.itemsize == 1:
        return draw_by_type(sizes, dtype, device)
    description = description.lower()
    values = torch.empty(sizes, dtype=dtype, device=device)

    of_a_norm = re.search(r"norm\d*_(weight|bias)$", name)
    if of_a_norm:
        return values.fill_(1 if of_a_norm[1] == "weight" else 0)
    if _is_causal_mask(name, description, sizes):
        return values.fill_(torch.finfo(dtype).min).triu_(1)
    if name in _BINARY_MASKS or (name.endswith("_mask") and _SAYS_BINARY.search(description)):
        return values.bernoulli_(0.5)
    if re.fullmatch(r"(cos|sin)(_cached)?|rope_(cos|sin)", name):
        angles = torch.randn(sizes, device=device).clamp_(-math.pi, math.pi)
        return values.copy_(angles.cos() if "cos" in name else angles.sin())
    if re.search(r"(^|_)(rstd|std|var)\d*$|^variance\d*$|_variance$", name):
        return values.normal_().abs_().add_(0.1)
    if name in _DECAYS:
        values.uniform_(*_DECAYS[name])
        return values.cumsum(-1) if name == "A_cumsum" else values
    if _is_softmax(name, description):
        return values.copy_(torch.randn(sizes, device=device).softmax(-1))
    if len(sizes) > 1 and re.search(r"(^weight|_weights?|_projs?|_weight_matrix)\d*$", name):
        return values.normal_().div_(math.sqrt(sizes[-1]))
    return values.normal_()


def _is_causal_mask(name: str, description: str, sizes: Sequence[int]) -> bool:
    is_square = len(sizes) > 1 and sizes[-1] == sizes[-2]
    says_so = "attention mask" in description and "causal" in description
    return is_square and (says_so or name in ("attention_mask", "causal_mask"))


def _is_softmax(name: str, description: str) -> bool:
    says_so = "softmax" in description and "output" in description
    return says_so or name in ("attn_weights", "attention_weights", "routing_weights")


def _packed_as_fp4(values: Tensor) -> Tensor:
    """Round values to FP4, two to a byte, which halves the last size."""
    magnitudes = torch.bucketize(values.abs(), torch.tensor(_FP4_MIDPOINTS, device=values.device))
    codes = magnitudes.to(torch.uint8) + 8 * values.signbit().to(torch.uint8)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).view(torch.float4_e2m1fn_x2)
