#!POPCORN leaderboard nvfp4_group_gemm
"""Plain PyTorch, for any device: one fp32 product a group."""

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


def unpermute(permuted: torch.Tensor, rows: int) -> torch.Tensor:
    """The scales as [R, K/16, 1]. The plain ones would have to be fetched from the CPU."""
    return permuted.permute(2, 1, 0, 4, 3, 5).flatten(3, 4).flatten(0, 2)[:rows]


def custom_kernel(data: input_t) -> output_t:
    operands, _, permuted, sizes = data
    for (a, b, c), (sfa, sfb), (m, n, _, _) in zip(operands, permuted, sizes, strict=True):
        c.copy_((decode(a, unpermute(sfa, m)) @ decode(b, unpermute(sfb, n)).mT).permute(1, 2, 0))
    return [c for _, _, c in operands]
