"""`check` on kernels in Triton and in the CuTe DSL, and the latter on emulated tensor cores."""

import importlib.util
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from harness.builds.cute_kernels import announce_cute_builds
from harness.common.locks import Lock
from harness.compat.targets import HOPPER, Target
from harness.formats.starters import starter
from harness.model.job import Options
from tests.compat.tcgen05.libraries import needs_hopper
from tests.cuda_entries import check, needs_nvcc
from tests.support import ROOT, assert_verdict, entry

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")
needs_cute = pytest.mark.skipif(not importlib.util.find_spec("cutlass"), reason="no CuTe DSL")
pytestmark = needs_nvcc

TRITON = """
import triton, triton.language as tl
@triton.autotune([triton.Config({"STEP": step}) for step in STEPS], [])
@triton.jit
def product(x, out, STEP: tl.constexpr):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, STEP)[None, :]
    a = tl.load(x + STEP * i + j)
    tl.store(out + 128 * i + i.T, tl.dot(a, a.T))
"""
LAUNCH = "product[(1,)](data[6], torch.empty(1 << 14, device='cuda'))"


@needs_triton
def test_each_configuration_of_a_triton_kernel_is_compiled_for_a_b200(cpu):
    compiled = check(cpu, entry(LAUNCH, TRITON.replace("STEPS", "(16, 32)")))
    assert_verdict(compiled, "built")
    small, large = (extension.kernels[0] for extension in compiled.extensions)
    assert small.name == "product" and small.registers and small.shared_bytes and large.shared_bytes
    assert "tcgen05.mma" in compiled.extensions[0].ptx[0]


@needs_triton
@pytest.mark.gpu
def test_the_device_is_free_for_others_while_an_autotuner_compiles(gpu, monkeypatch):
    steps, release = [], Lock.release
    monkeypatch.setattr(Lock, "release", lambda lock: (steps.append("released"), release(lock)))
    source = entry(f"{LAUNCH}\nreturn ref_kernel(data)", TRITON.replace("STEPS", "(16, 32)"))
    run, _ = gpu.judge.judge(gpu.submission(source), Options("test", shape="m=128"), steps.append)
    assert run.verdict == "passed", run.reason
    assert [steps[at + 1] for at, step in enumerate(steps) if step == "compiling product"] == ["released"] * 2


@needs_triton
@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_triton_compiles_for_an_architecture_named_without_its_suffix(cpu, arch):
    compiled = check(cpu, entry(LAUNCH, TRITON.replace("STEPS", "(16,)")), *Target.named_in(arch))
    assert_verdict(compiled, "built")
    assert compiled.extensions[0].kernels[0].registers


@needs_triton
@pytest.mark.parametrize("before", ["import torch, ", "import torch as t, os, ", "import torch; import "])
def test_a_broken_triton_kernel_is_found_however_triton_is_imported(cpu, before):
    source = TRITON.replace("STEPS", "(24,)").replace("import triton,", f"{before}triton,")
    assert_verdict(check(cpu, entry(LAUNCH, source)), "build-error", "power of 2")


@needs_triton
def test_tritons_error_has_the_entrys_line(cpu):
    compiled = check(cpu, entry(LAUNCH, TRITON.replace("STEPS", "(24,)")))
    assert_verdict(compiled, "build-error", ".py:6: the kernel did not compile", "power of 2")


@needs_triton
@pytest.mark.parametrize("capability", [(8, 0), (8, 6)])
def test_our_triton_entries_compile_for_ampere_and_its_lack_of_e4m3_is_unsupported(cpu, capability):
    gpu, task = Target.of(capability), cpu.competition.default_task
    for source in (
        starter(task, "triton"),
        (ROOT / "submissions" / task.name / "triton_rows.py").read_text(),
    ):
        compiled = check(cpu, source, gpu)
        assert compiled.verdict == "built" and compiled.extensions, compiled.reason
    scales = entry(LAUNCH.replace("data[6]", "data[2]"), TRITON.replace("STEPS", "(32,)"))
    assert_verdict(check(cpu, scales, gpu), "unsupported", "fp8e4nv, which this GPU does not have")


CUTE = """
import cutlass, cutlass.cute as cute
from cutlass.cute.nvgpu import tcgen05
from cutlass.cute.runtime import from_dlpack
@cute.kernel
def take_columns(out: cute.Tensor):
    place = cutlass.utils.SmemAllocator().allocate_tensor(cutlass.Int32, cute.make_layout(1)).iterator
    cute.arch.alloc_tmem(COLUMNS, place)
    cute.arch.barrier()
    out[0] = 1.0
    FREE
@cute.jit
def launch(out: cute.Tensor):
    take_columns(out).launch(grid=(1, 1, 1), block=(32, 1, 1), smem=1024)
"""
FREE = "cute.arch.dealloc_tmem(cute.arch.retrieve_tmem_ptr(cutlass.Float32, 16, place), 32)"


def cute_entry(columns=32, free=FREE):
    body = "launch(from_dlpack(torch.zeros(4, device='cuda')))\nreturn ref_kernel(data)"
    return entry(body, CUTE.replace("COLUMNS", str(columns)).replace("FREE", free))


@needs_cute
def test_a_cute_kernel_is_compiled_for_a_b200_and_lowered_for_hopper(cpu):
    untouched, lowered = check(cpu, cute_entry()), check(cpu, cute_entry(), HOPPER)
    assert untouched.verdict == lowered.verdict == "built", untouched.reason + lowered.reason
    assert "take_columns" in untouched.extensions[0].kernels[0].name
    assert "tcgen05.alloc" in untouched.extensions[0].ptx[0] and "kr_alloc" in lowered.extensions[0].ptx[0]
    assert_verdict(check(cpu, cute_entry(columns=33)), "build-error", "line 8", "pow of 2")


def test_the_device_is_free_while_the_cute_dsl_compiles_and_a_nested_compilation_is_part_of_that(monkeypatch):
    steps = []

    class CompileCallable:
        def __call__(self, depth):
            steps.append(depth)
            return self(depth - 1) if depth else "compiled"

    @contextmanager
    def compiling(name):
        steps.append("released")
        yield
        steps.append("taken")

    module = SimpleNamespace(CompileCallable=CompileCallable)
    monkeypatch.setitem(sys.modules, "cutlass.base_dsl.compiler", module)
    announce_cute_builds(compiling)
    assert [CompileCallable()(1), CompileCallable()(0)] == ["compiled"] * 2
    assert steps == ["released", 1, 0, "taken", "released", 0, "taken"]


@needs_cute
@needs_hopper
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("free", "verdict", "phrase"),
    [(FREE, "passed", ""), ("", "crashed", "tcgen05.alloc at line 8")],
    ids=["sound", "leak"],
)
def test_a_cute_kernel_runs_on_emulated_tensor_cores(gpu, free, verdict, phrase):
    assert_verdict(gpu.run(cute_entry(free=free), mode="test"), verdict, phrase)
