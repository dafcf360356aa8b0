"""PyTorch, for any device: decode both operands to fp32, and multiply."""

import functools

import torch

from task import input_t, output_t


@functools.cache
def elements(device: torch.device) -> torch.Tensor:
    """What each of the 16 codes stands for. Bit 3 is the sign."""
    positive = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=device)
    return torch.cat([positive, -positive])


def decode(operand: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """As fp32 [L, R, K]. A byte holds two elements, the even one in its low nibble, and 16 share a scale."""
    packed = operand.view(torch.uint8).permute(2, 0, 1)
    codes = torch.stack([packed & 15, packed >> 4], dim=3).flatten(2)
    return elements(packed.device)[codes.int()] * scales.permute(2, 0, 1).float().repeat_interleave(16, dim=2)


def product(a: torch.Tensor, sfa: torch.Tensor, b: torch.Tensor, sfb: torch.Tensor) -> torch.Tensor:
    """A @ B.T for each batch, as fp32 [M, N, L]."""
    return (decode(a, sfa) @ decode(b, sfb).mT).permute(1, 2, 0)
