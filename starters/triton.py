#!POPCORN gpus H100 H200 B200
"""Triton: a program makes one tile of the result, decoding its operands to fp16 as it walks along K."""

import torch
import triton
import triton.language as tl

from task import input_t, output_t

TILE = 64
STEP = 32  # bytes along K; each holds two elements


@triton.jit
def element(code):
    """A code's bits, placed in an fp16, read as its value times 2**-14. Bit 3 is the sign."""
    bits = (code & 8) << 12 | (code & 7) << 9
    return bits.to(tl.int16).to(tl.float16, bitcast=True) * 16384.0


@triton.jit
def load(operand, scales, rows, inside, columns, row_bytes):
    """The even elements and the odd ones, scaled. Eight bytes share a scale."""
    at = rows[:, None] * row_bytes + columns[None, :]
    packed = tl.load(operand + at, inside[:, None], 0).to(tl.int32)
    # An E4M3 byte is decoded the same way, since GPUs before sm_89 have no such type.
    byte = tl.load(scales + at // 8, inside[:, None], 0).to(tl.int32)
    scale = ((byte & 128) << 8 | (byte & 127) << 7).to(tl.int16).to(tl.float16, bitcast=True) * 256.0
    return element(packed & 15) * scale, element(packed >> 4) * scale


@triton.jit
def product_kernel(a, sfa, b, sfb, out, m, n, b_rows, row_bytes, TILE: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)
    batch = tl.program_id(2)
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, row_bytes, STEP):
        columns = start + tl.arange(0, STEP)
        a_even, a_odd = load(a, sfa, batch * m + i, i < m, columns, row_bytes)
        b_even, b_odd = load(b, sfb, batch * b_rows + j, j < n, columns, row_bytes)
        sums += tl.dot(a_even, tl.trans(b_even)) + tl.dot(a_odd, tl.trans(b_odd))
    tl.store(out + (batch * m + i[:, None]) * n + j[None, :], sums, (i < m)[:, None] & (j < n)[None, :])


def product(a: torch.Tensor, sfa: torch.Tensor, b: torch.Tensor, sfb: torch.Tensor) -> torch.Tensor:
    """A @ B.T for each batch, as fp32 [M, N, L]. In memory, every tensor has its batches outermost."""
    (m, row_bytes, l), n = a.shape, len(b)
    out = torch.empty(l, m, n, dtype=torch.float32, device=a.device)
    a, sfa, b, sfb = (tensor.view(torch.uint8) for tensor in (a, sfa, b, sfb))
    b_rows = b.stride(2) // row_bytes
    grid = (triton.cdiv(m, TILE), triton.cdiv(n, TILE), l)
    product_kernel[grid](a, sfa, b, sfb, out, m, n, b_rows, row_bytes, TILE, STEP)
    return out.permute(1, 2, 0)
