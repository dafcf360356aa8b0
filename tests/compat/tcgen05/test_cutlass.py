"""GEMMs from CUTLASS's own Sm100 builders, which were written and tested on a B200, against torch."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from harness.builds import toolkit
from harness.compat.tcgen05 import RUNTIME
from tests.compat.tcgen05.formats import bits_of, draw, draw_scales, packed
from tests.compat.tcgen05.libraries import build, needs_cutlass, needs_hopper, run
from tests.cuda_entries import needs_nvcc

pytestmark = [pytest.mark.slow, needs_nvcc, needs_cutlass]
# Some tiles and clusters overhang these.
M, N, K = 640, 384, 1024
HEADERS = (
    "cute/tensor.hpp",
    "cutlass/epilogue/collective/collective_builder.hpp",
    "cutlass/gemm/collective/collective_builder.hpp",
    "cutlass/gemm/device/gemm_universal_adapter.h",
    "cutlass/gemm/kernel/gemm_universal.hpp",
    "cutlass/util/packed_stride.hpp",
)
TYPES = {"f16": "cutlass::half_t", "bf16": "cutlass::bfloat16_t", "tf32": "cutlass::tfloat32_t"}
TYPES |= {"f32": "float", "u8": "uint8_t", "s8": "int8_t", "s32": "int32_t"}
SCHEDULES = {"mxf8f6f4": "Mxf8f6f4", "mxf4": "Mxf4", "mxf4nvf4": "Nvf4", "emulated_f32": "FastFP32"}


class Gemm(NamedTuple):
    kind: str
    ctas: int
    a: str
    b: str
    tile: tuple[int, int, int]
    cluster: tuple[int, int]
    majors: str = "KK"
    sums: str = "f32"

    def __str__(self):
        return "-".join(map(str, (self.kind, f"{self.ctas}cta", self.a, self.b, *self.tile, self.majors)))

    @property
    def scaled(self):
        return self.kind.startswith("mx")

    def type_of(self, name):
        plain = TYPES.get(name, f"cutlass::float_{name}_t")
        family = "nv" if self.kind == "mxf4nvf4" else "mx"
        return f"cutlass::{family}_float{bits_of(name)}_t<{plain}>" if self.scaled else plain

    @property
    def source(self):
        sm, stores = f"{self.ctas}Sm", "Tma" if self.ctas == 2 else "NoSmem"
        stores = "FastF32NoSmem" if self.kind == "emulated_f32" else stores
        names = {
            "A": self.type_of(self.a),
            "B": self.type_of(self.b),
            "Sum": TYPES[self.sums],
            "LayoutA": f"cutlass::layout::{'Row' if self.majors[0] == 'K' else 'Column'}Major",
            "LayoutB": f"cutlass::layout::{'Column' if self.majors[1] == 'K' else 'Row'}Major",
            "Operator": f"cutlass::arch::OpClass{'BlockScaled' if self.scaled else ''}TensorOp",
            "Tile": "cute::Shape<cute::_{}, cute::_{}, cute::_{}>".format(*self.tile),
            "Cluster": "cute::Shape<cute::_{}, cute::_{}, cute::_1>".format(*self.cluster),
            "Schedule": f"cutlass::gemm::KernelTmaWarpSpecialized{sm}{SCHEDULES.get(self.kind, '')}Sm100",
            "EpilogueSchedule": f"cutlass::epilogue::{stores}WarpSpecialized{sm}",
        }
        alignments = [128 if bits_of(name) < 8 else 128 // bits_of(name) for name in (self.a, self.b)]
        lines = [f'#include "{header}"' for header in HEADERS]
        lines.append(f"#define SCALED {int(self.scaled)}")
        lines += ["namespace test {", *(f"using {name} = {value};" for name, value in names.items())]
        lines.append("constexpr int ALIGN_A = {}, ALIGN_B = {};".format(*alignments))
        return "\n".join([*lines, Path(__file__).with_name("gemm.cu").read_text(), "}"])


GEMMS = [
    Gemm("f16", 1, "f16", "f16", (64, 64, 32), (1, 1), "KN", sums="f16"),
    Gemm("f16", 2, "bf16", "bf16", (128, 128, 64), (2, 2), "MK"),
    Gemm("tf32", 1, "tf32", "tf32", (128, 64, 32), (2, 1), "MN"),
    Gemm("tf32", 2, "tf32", "tf32", (256, 64, 8), (2, 1)),
    Gemm("f8f6f4", 1, "e4m3", "e2m1", (128, 128, 128), (1, 2)),
    Gemm("f8f6f4", 2, "e3m2", "e5m2", (256, 128, 128), (2, 1), "KN"),
    Gemm("i8", 1, "s8", "s8", (128, 16, 128), (1, 1), "MN", sums="s32"),
    Gemm("i8", 2, "u8", "u8", (256, 256, 64), (4, 1), sums="s32"),
    Gemm("mxf8f6f4", 1, "e4m3", "e2m3", (128, 192, 128), (1, 1), "MK"),
    Gemm("mxf8f6f4", 2, "e2m1", "e5m2", (256, 128, 128), (2, 1)),
    Gemm("mxf4", 1, "e2m1", "e2m1", (128, 128, 256), (2, 2)),
    Gemm("mxf4", 2, "e2m1", "e2m1", (256, 192, 256), (2, 1)),
    Gemm("mxf4nvf4", 1, "e2m1", "e2m1", (128, 256, 128), (1, 1)),
    Gemm("mxf4nvf4", 2, "e2m1", "e2m1", (256, 256, 256), (2, 2)),
    # This splits each fp32 into three bf16, puts A in tensor memory with tcgen05.st, and scales its sums.
    Gemm("emulated_f32", 1, "f32", "f32", (128, 128, 16), (1, 1)),
    Gemm("emulated_f32", 2, "f32", "f32", (256, 128, 16), (2, 1)),
]


def operand(gemm, name, rows, major, random):
    """Its bytes on the GPU, its scales' bytes, and its values."""
    codes, values = draw(name, (rows, K), random)
    scale_codes = np.zeros(1, np.uint8)
    if gemm.scaled:
        scale_type, block = ("ue4m3", 16) if gemm.kind == "mxf4nvf4" else ("ue8m0", 32)
        scale_codes, scales = draw_scales(scale_type, (rows, K // block), random)
        scale_codes = scale_codes.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4)
        values = values * scales.repeat(block, 1)
    stored = packed(codes if major == "K" else codes.T, bits_of(name)), scale_codes.astype(np.uint8)
    return *(torch.from_numpy(np.ascontiguousarray(it)).cuda() for it in stored), torch.from_numpy(values)


@pytest.mark.gpu
@needs_hopper
@pytest.mark.parametrize("gemm", GEMMS, ids=str)
def test_it_agrees_with_torch(gemm):
    library, random = build(gemm.source), np.random.default_rng(0)
    a, sfa, a_values = operand(gemm, gemm.a, M, gemm.majors[0], random)
    b, sfb, b_values = operand(gemm, gemm.b, N, gemm.majors[1], random)
    dtype = {"f16": torch.float16, "f32": torch.float32, "s32": torch.int32}[gemm.sums]
    got, wanted = torch.zeros(M, N, dtype=dtype, device="cuda"), a_values @ b_values.T
    run(library, "gemm", a, b, sfa, sfb, got, M, N, K)
    share = {"f16": 1e-2, "f32": 1e-5, "s32": 0}[gemm.sums]
    torch.testing.assert_close(got.cpu().double(), wanted, rtol=0, atol=share * wanted.abs().max().item())


def test_each_shape_of_load_reads_the_cells_that_cutlass_expects(tmp_path):
    folders = [
        RUNTIME,
        toolkit.cutlass_home() / "include",
        *(toolkit.cuda_home() / f"include/{it}" for it in ("", "cccl")),
    ]
    program, source = tmp_path / "loads", Path(__file__).with_name("loads.cpp")
    subprocess.run(["c++", "-std=c++17", *(f"-I{it}" for it in folders), source, "-o", program], check=True)
    assert subprocess.run([program], capture_output=True, text=True).stdout == "0 of 1280 differ\n"
