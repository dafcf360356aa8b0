"""The right answers: operands decoded exactly, sums in fp64, one rounding to fp16.

These run on any device, return new tensors and leave their inputs alone.
"""

import functools

import torch
from torch import Tensor

from task import BLOCK, DualInput, GroupInput, GroupOutput, ProductInput

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0)

# Operands are decoded this many elements at a time, which keeps an fp64 piece to 128 MB.
PIECE_ELEMENTS = 1 << 24


@functools.cache
def pair_table(device: torch.device) -> Tensor:
    """Each byte's two elements as fp16, in one 32-bit word so that one look-up fetches both."""
    pairs = [(E2M1[byte & 15], E2M1[byte >> 4]) for byte in range(256)]
    return torch.tensor(pairs, dtype=torch.float16, device=device).view(torch.int32).flatten()


def decode(packed: Tensor, scales: Tensor) -> Tensor:
    """The fp64 matrix [R, K] that bytes [R, K/2] and scales [R, K/16] stand for."""
    rows = packed.shape[0]
    words = pair_table(packed.device).index_select(0, packed.view(torch.uint8).flatten().int())
    blocks = words.view(torch.float16).view(rows, -1, BLOCK)
    return (blocks * scales.to(packed.device).double().unsqueeze(2)).view(rows, -1)


def product(a: Tensor, sfa: Tensor, b: Tensor, sfb: Tensor) -> Tensor:
    """A @ B.T for each batch, as fp64 [M, N, L]."""
    (m, half_k, l), n = a.shape, b.shape[0]
    step = max(1, PIECE_ELEMENTS // (2 * half_k))
    result = torch.empty(l, m, n, dtype=torch.float64, device=a.device)
    for batch in range(l):
        for j in range(0, n, step):
            right = decode(b[j : j + step, :, batch], sfb[j : j + step, :, batch])
            for i in range(0, m, step):
                left = decode(a[i : i + step, :, batch], sfa[i : i + step, :, batch])
                result[batch, i : i + step, j : j + step] = left @ right.T
    return result.permute(1, 2, 0)


def to_half(exact: Tensor) -> Tensor:
    """Round fp64 to fp16 once.

    torch converts by way of fp32, which rounds twice. Cutting to fp32's 24 bits, with the last one set
    if anything was lost, makes that first step exact and keeps the second on the right side of a tie.
    """
    bits, spare = exact.view(torch.int64), (1 << 29) - 1
    return ((bits | ((bits & spare) + spare)) & ~spare).view(torch.float64).half()


def gemv(data: ProductInput) -> Tensor:
    a, b, sfa, sfb, *_ = data
    return to_half(product(a, sfa, b[:1], sfb[:1]))


def gemm(data: ProductInput) -> Tensor:
    a, b, sfa, sfb, *_ = data
    return to_half(product(a, sfa, b, sfb))


def dual_gemm(data: DualInput) -> Tensor:
    a, b1, b2, sfa, sfb1, sfb2, *_ = data
    return to_half(torch.nn.functional.silu(product(a, sfa, b1, sfb1)) * product(a, sfa, b2, sfb2))


def group_gemm(data: GroupInput) -> GroupOutput:
    operands, scales, *_ = data
    return [to_half(product(a, sfa, b, sfb)) for (a, b, _), (sfa, sfb) in zip(operands, scales, strict=True)]
