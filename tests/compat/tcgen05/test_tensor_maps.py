"""The runtime's tensor copies, against those of Hopper's own engine."""

from pathlib import Path

import pytest
import torch

from tests.compat.tcgen05.libraries import build, needs_hopper, run
from tests.cuda_entries import needs_nvcc

pytestmark = [pytest.mark.gpu, needs_nvcc, needs_hopper]
SOURCE = Path(__file__).with_name("tiles.cu").read_text()
# A CUtensorMapDataType, and its bits.
U8, F16, F32, F64, BF16, TF32, FP4 = (0, 8), (6, 16), (7, 32), (8, 64), (9, 16), (11, 32), (13, 4)


@pytest.fixture
def tensor():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(4, 20, 64, generator=generator).view(torch.uint8).cuda()


def copied(tensor, dtype, swizzle, box, corner, in_pair=0, row_step=1, store=0):
    shared = torch.zeros(16384, dtype=torch.uint8, device="cuda")
    run(build(SOURCE), "copy_box", tensor, shared, *dtype, swizzle, *box, row_step, *corner, in_pair, store)
    return shared


@pytest.mark.parametrize(
    ("dtype", "swizzle", "box", "corner", "row_step"),
    [
        (U8, 0, (48, 5, 2), (224, 17, 3), 1),
        (F16, 1, (16, 16, 2), (-8, -3, 0), 1),
        (F32, 2, (16, 12, 3), (56, 2, 1), 2),
        (BF16, 3, (64, 24, 2), (32, 0, 2), 1),
        (F64, 3, (8, 8, 2), (0, 0, 0), 1),
        (TF32, 3, (32, 8, 4), (32, 4, 0), 1),
    ],
    ids=[
        "past the end",
        "before the start",
        "every other row",
        "128 B",
        "narrower than its swizzle",
        "rounded",
    ],
)
def test_software_and_the_engine_fill_shared_memory_alike(tensor, dtype, swizzle, box, corner, row_step):
    by_engine, by_software = (copied(tensor, dtype, swizzle, box, corner, pair, row_step) for pair in (0, 1))
    assert (by_engine != 0xEE).sum() > 100
    torch.testing.assert_close(by_software, by_engine, rtol=0, atol=0)


def test_fp4_is_loaded_and_stored_as_half_as_many_bytes(tensor):
    wanted = tensor.clone()
    wanted[2, 16:, 192:] = tensor[1, 16:, 192:]
    as_bytes = copied(tensor, U8, 3, (128, 8, 1), (192, 16, 1))
    assert torch.equal(copied(tensor, FP4, 3, (256, 8, 1), (384, 16, 1), store=1), as_bytes)
    assert torch.equal(tensor, wanted)
