"""Triton entries with no GPU."""

import importlib.util

import pytest

from harness.formats.starters import starter
from tests.problems import task_code
from tests.support import assert_verdict, cpu_only

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")

ENTRY = """
import torch, triton, triton.language as tl
from triton.language.extra import libdevice

@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], ["n"])
@triton.jit
def kernel(source, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at, at < n)
    tl.store(out + at, RESULT, at < n)

def custom_kernel(data):
    assert data.is_cuda
    out = torch.empty(data.shape, dtype=data.dtype, device="cuda")
    kernel[lambda meta: (triton.cdiv(data.numel(), meta["BLOCK"]),)](data, out, data.numel())
    torch.cuda.synchronize()
    return out
"""
ASSEMBLY = "tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [x], tl.float32, True, 1)"


def test_a_spoiled_starter_is_wrong_with_an_error_map(cpu):
    source = starter(cpu.competition.task("nvfp4_gemv"), "triton")
    run = cpu.run(source.replace("packed >> 4", "packed & 15"))
    assert_verdict(run, "wrong")
    assert cpu.attachments.error_maps and run.emulated == ("triton",)


@cpu_only
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_kernel_written_for_a_gpu_passes_and_gets_no_time(own_task, dtype):
    judge = own_task(task_code(f"rand(n, 3).to(torch.{dtype})", "data * data + data"))
    run = judge(ENTRY.replace("RESULT", "x * x + x"))
    assert_verdict(run, "passed")
    assert run.score_us is None and not run.benchmarks


@cpu_only
@pytest.mark.parametrize(
    ("result", "verdict", "phrase"),
    [
        ("x * 3", "wrong", ""),
        ("libdevice.tanh(x)", "unsupported", "libdevice's `tanh`, which Triton's interpreter lacks"),
        (ASSEMBLY, "unsupported", "inline assembly, which Triton's interpreter lacks"),
        ("undefined", "crashed", "NameError"),
    ],
)
def test_what_goes_wrong_in_a_kernel_is_named(own_task, result, verdict, phrase):
    judge = own_task(task_code("rand(n, 3)", "data * 2"))
    assert_verdict(judge(ENTRY.replace("RESULT", result)), verdict, phrase)


@cpu_only
def test_scales_in_fp8_are_converted_as_a_gpu_would(own_task):
    judge = own_task(task_code("rand(n, 3)", "data.clamp(-448, 448).to(torch.float8_e4m3fn).float()"))
    assert_verdict(judge(ENTRY.replace("RESULT", "x.to(tl.float8e4nv).to(tl.float32)")), "passed")
