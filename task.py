"""The inputs of the four NVFP4 tasks.

An element is E2M1: bit 3 is the sign and bits 0-2 index 0, 0.5, 1, 1.5, 2, 3, 4, 6. Two share a byte,
the even one in the low nibble. Each 16 along K share an E4M3 scale. Entries read raw pointers, so the
strides made here are part of the contract; docs/tasks.md tabulates them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# a, b, sfa, sfb, sfa_permuted, sfb_permuted, c
ProductInput = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]
# a, b1, b2, sfa, sfb1, sfb2, sfa_permuted, sfb1_permuted, sfb2_permuted, c
DualInput = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]
# One item a group in each list: (a, b, c), (sfa, sfb) on the CPU, the same permuted, (m, n, k, l)
GroupInput = tuple[
    list[tuple[Tensor, Tensor, Tensor]],
    list[tuple[Tensor, Tensor]],
    list[tuple[Tensor, Tensor]],
    list[tuple[int, int, int, int]],
]
GroupOutput = list[Tensor]

# An entry that imports these gets the member for the task that it is judged on.
input_t = ProductInput | DualInput | GroupInput
output_t = Tensor | GroupOutput

# One size a group, or a single number that stands for every group.
Sizes = Sequence[int] | int
Where = torch.device | str | None

BLOCK = 16
GEMV_B_ROWS = 128
E4M3_ONE = 0x38


@dataclass(frozen=True)
class Values:
    """How the elements and scales of an operand are drawn."""

    byte_mask: int  # a byte is uniform, then ANDed with this
    whole_scales: range | None = None  # if None, uniform in [0, scale_limit) and rounded to E4M3
    scale_limit: float = 1.0


def full_range_values(k: int) -> Values:
    """All 16 codes and fractional scales, sized so that a dot product has a deviation near 8.

    Elements have a mean square of 8.56 and these scales one of limit**2 / 3. At that size the product
    of two dot products, which the dual task forms, is still far inside fp16.
    """
    return Values(byte_mask=0xFF, scale_limit=(3 * 8 / (8.56 * k**0.5)) ** 0.5)


def permute_scales(scales: Tensor) -> Tensor:
    """Lay scale bytes of shape (L, R, K/16) out in the 128 x 4 tiles that Blackwell's MMA reads."""
    l, rows, columns = scales.shape
    if rows % 128 or columns % 4:
        scales = torch.nn.functional.pad(scales, (0, -columns % 4, 0, -rows % 128), value=E4M3_ONE)
    tiles = scales.view(l, -1, 4, 32, scales.shape[2] // 4, 4).transpose(2, 4)
    tiles = tiles.clone(memory_format=torch.contiguous_format)
    return tiles.view(torch.float8_e4m3fn).permute(3, 4, 1, 5, 2, 0)


class Draw:
    """Random tensors from one seed, leaving torch's global generator alone."""

    def __init__(self, seed: int, device: Where, values: Values) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.values = values

    def operand(self, rows: int, k: int, l: int) -> tuple[Tensor, Tensor, Tensor]:
        """The elements, their scales, and the scales permuted."""
        words = torch.empty(l, rows, k // 16, dtype=torch.int64, device=self.device)
        packed = words.random_(-(2**63), None, generator=self.generator).view(torch.uint8)
        packed &= self.values.byte_mask

        drawn = torch.empty(l, rows, k // BLOCK, dtype=torch.float32, device=self.device)
        if whole := self.values.whole_scales:
            drawn.random_(whole.start, whole.stop, generator=self.generator)
        else:
            drawn.uniform_(0, self.values.scale_limit, generator=self.generator)
        scales = drawn.to(torch.float8_e4m3fn)

        return (
            packed.view(torch.float4_e2m1fn_x2).permute(1, 2, 0),
            scales.permute(1, 2, 0),
            permute_scales(scales.view(torch.uint8)),
        )

    def output(self, m: int, n: int, l: int) -> Tensor:
        c = torch.randn(l, m, n, dtype=torch.float16, device=self.device, generator=self.generator)
        return c.permute(1, 2, 0)


def gemv_input(
    m: int, k: int, l: int, seed: int, device: Where = None, full_range: bool = False
) -> ProductInput:
    draw = Draw(seed, device, full_range_values(k) if full_range else Values(0x03, range(3)))
    a, sfa, sfa_permuted = draw.operand(m, k, l)
    b, sfb, sfb_permuted = draw.operand(GEMV_B_ROWS, k, l)
    return a, b, sfa, sfb, sfa_permuted, sfb_permuted, draw.output(m, 1, l)


def gemm_input(
    m: int, n: int, k: int, l: int, seed: int, device: Where = None, full_range: bool = False
) -> ProductInput:
    draw = Draw(seed, device, full_range_values(k) if full_range else Values(0xFF, range(4)))
    a, sfa, sfa_permuted = draw.operand(m, k, l)
    b, sfb, sfb_permuted = draw.operand(n, k, l)
    return a, b, sfa, sfb, sfa_permuted, sfb_permuted, draw.output(m, n, l)


def dual_gemm_input(
    m: int, n: int, k: int, l: int, seed: int, device: Where = None, full_range: bool = False
) -> DualInput:
    draw = Draw(seed, device, full_range_values(k) if full_range else Values(0xBB))
    a, sfa, sfa_permuted = draw.operand(m, k, l)
    b1, sfb1, sfb1_permuted = draw.operand(n, k, l)
    b2, sfb2, sfb2_permuted = draw.operand(n, k, l)
    return a, b1, b2, sfa, sfb1, sfb2, sfa_permuted, sfb1_permuted, sfb2_permuted, draw.output(m, n, l)


def group_sizes(m: Sizes, n: Sizes, k: Sizes, g: int) -> list[tuple[int, int, int]]:
    ms, ns, ks = ([size] * g if isinstance(size, int) else size for size in (m, n, k))
    if not len(ms) == len(ns) == len(ks) == g:
        raise ValueError(f"m, n and k must each list g={g} sizes, or be one number")
    return list(zip(ms, ns, ks, strict=True))


def group_gemm_input(
    m: Sizes, n: Sizes, k: Sizes, g: int, seed: int, device: Where = None, full_range: bool = False
) -> GroupInput:
    groups = group_sizes(m, n, k, g)
    deepest = max(depth for _, _, depth in groups)
    draw = Draw(seed, device, full_range_values(deepest) if full_range else Values(0xBB, range(1, 3)))
    operands, scales, permuted, sizes = [], [], [], []
    for rows, columns, depth in groups:
        a, sfa, sfa_permuted = draw.operand(rows, depth, 1)
        b, sfb, sfb_permuted = draw.operand(columns, depth, 1)
        operands.append((a, b, draw.output(rows, columns, 1)))
        scales.append((sfa.cpu(), sfb.cpu()))
        permuted.append((sfa_permuted, sfb_permuted))
        sizes.append((rows, columns, depth, 1))
    return operands, scales, permuted, sizes


# The least work at a shape: its operations, and the bytes that must be read. A block is 8 bytes and a scale.


def gemm_work(m: int, n: int, k: int, l: int) -> tuple[int, int]:
    return 2 * m * n * k * l, (m + n) * (k // BLOCK) * 9 * l


def gemv_work(m: int, k: int, l: int) -> tuple[int, int]:
    return gemm_work(m, 1, k, l)


def dual_gemm_work(m: int, n: int, k: int, l: int) -> tuple[int, int]:
    return gemm_work(m, 2 * n, k, l)


def group_gemm_work(m: Sizes, n: Sizes, k: Sizes, g: int) -> tuple[int, int]:
    operations, read_bytes = zip(*(gemm_work(*sizes, 1) for sizes in group_sizes(m, n, k, g)), strict=True)
    return sum(operations), sum(read_bytes)
