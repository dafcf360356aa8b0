#!POPCORN leaderboard nvfp4_gemv
#!POPCORN gpus H100 H200 B200
"""Triton: a program takes a few rows of A and walks along K.

A nibble's bits, moved to the top of an fp16's exponent and mantissa, read as its value times 2**-14,
zero and the subnormal included. So decoding is two shifts and a mask, with no table.
"""

import math
import os

import torch
import triton
import triton.language as tl

from task import input_t, output_t

ROWS = 4
BLOCKS = 128  # of 16 elements, in one step


@triton.jit
def nibble(words, index: tl.constexpr):  # noqa: ANN001, ANN201
    code = words >> (4 * index)
    bits = ((code & 7) << 9) | ((code & 8) << 12)
    return bits.to(tl.int16).to(tl.float16, bitcast=True) * 16384.0


@triton.jit
def scale(byte):  # noqa: ANN001, ANN201
    """Decodes E4M3 likewise, since GPUs before sm_89 have no such type."""
    code = byte.to(tl.int32)
    bits = ((code & 127) << 7) | ((code & 128) << 8)
    return bits.to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32) * 256.0


@triton.jit
def gemv(a, b, sfa, sfb, c, m, blocks, ROWS: tl.constexpr, BLOCKS: tl.constexpr):  # noqa: ANN001, ANN201
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)  # counted through all batches
    b_start = (tl.program_id(0) * ROWS // m) * 128 * blocks
    sums = tl.zeros((ROWS, BLOCKS), tl.float32)
    for start in range(0, blocks, BLOCKS):
        columns = start + tl.arange(0, BLOCKS)[None, :]
        inside = columns < blocks
        # A 64-bit word is one block, so words and scales share their offsets.
        a_words = tl.load(a + rows[:, None] * blocks + columns, inside, 0)
        b_words = tl.load(b + b_start + columns, inside, 0)
        a_scales = scale(tl.load(sfa + rows[:, None] * blocks + columns, inside, 0))
        b_scales = scale(tl.load(sfb + b_start + columns, inside, 0))
        # Eight products come to at most 288 in steps of 1/4, which fp16 holds exactly.
        for half in tl.static_range(2):
            a_half, b_half = (a_words >> (32 * half)).to(tl.int32), (b_words >> (32 * half)).to(tl.int32)
            dot = nibble(a_half, 0) * nibble(b_half, 0)
            for index in tl.static_range(1, 8):
                dot += nibble(a_half, index) * nibble(b_half, index)
            sums += dot.to(tl.float32) * (a_scales * b_scales)
    tl.store(c + rows, tl.sum(sums, 1).to(tl.float16))


def custom_kernel(data: input_t) -> output_t:
    a, b, sfa, sfb, _, _, c = data
    m, blocks, l = sfa.shape
    a_words, b_words = (operand.permute(2, 0, 1).view(torch.int64) for operand in (a, b))
    sfa, sfb = sfa.view(torch.uint8), sfb.view(torch.uint8)
    # Triton's interpreter runs one program at a time, and pays for masked elements too.
    rows, step = (math.gcd(m, 256), 64) if os.environ.get("TRITON_INTERPRET") else (ROWS, BLOCKS)
    gemv[(m * l // rows,)](a_words, b_words, sfa, sfb, c, m, blocks, rows, step)
    return c
