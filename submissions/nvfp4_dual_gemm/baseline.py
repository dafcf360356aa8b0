#!POPCORN leaderboard nvfp4_dual_gemm
"""Plain PyTorch, for any device: two fp32 products, rounded to fp16 only at the end."""

import functools

import torch

from task import input_t, output_t


@functools.cache
def byte_table(device: torch.device) -> torch.Tensor:
    """Row i holds the two elements of byte i, low nibble first."""
    magnitudes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    codes = magnitudes + [-magnitude for magnitude in magnitudes]
    return torch.tensor([[low, high] for high in codes for low in codes], device=device)


def decode(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Bytes [R, K/2, L] and scales [R, K/16, L] as fp32 [L, R, K]."""
    elements = byte_table(packed.device)[packed.view(torch.uint8).permute(2, 0, 1).int()]
    scales = scales.permute(2, 0, 1).float()
    return elements.view(*scales.shape, 16).mul_(scales.unsqueeze(3)).flatten(2)


def custom_kernel(data: input_t) -> output_t:
    a, b1, b2, sfa, sfb1, sfb2, _, _, _, c = data
    left = decode(a, sfa)
    gate, value = left @ decode(b1, sfb1).mT, left @ decode(b2, sfb2).mT
    return c.copy_((torch.nn.functional.silu(gate) * value).permute(1, 2, 0))
