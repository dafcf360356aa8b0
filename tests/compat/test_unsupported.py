"""What cannot run here is named, and is never called wrong or crashed."""

import importlib.util

import pytest

from harness.compat.dsl import cute_refusal, watch_dsls
from harness.compat.features import dormant_feature, missing_feature
from harness.compat.notes import Notes
from harness.compat.packages import missing_requirements
from harness.compat.targets import B200, Target
from tests.cuda_entries import check, cuda_entry, gemv_source, needs_nvcc
from tests.support import assert_verdict, entry

HOPPER = Target.of((9, 0))
TCGEN05 = 'asm volatile("{\\n\\ttcgen05.fence::before_thread_sync;}");'


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (TCGEN05, "tcgen05"),
        ('asm(R"(\n tcgen05.commit;\n)");', "tcgen05"),
        ("cuda::ptx::tcgen05_wait_ld();", "tcgen05"),
        ("""auto s = "//"; char c = '"'; using A = cutlass::arch::Sm100;""", "Sm100"),
        ("auto mma = SM100_MMA_MXF4_SS<>{};", "Sm100"),
        ("create(&layout, CUDA_R_4F_E2M1);", "cuBLASLt"),
    ],
)
def test_features_are_recognised(code, name):
    obstacle = missing_feature(code, HOPPER)
    assert name in obstacle.text and "B200" in obstacle.text
    assert obstacle.is_emulable is (name != "cuBLASLt")
    assert not missing_feature(code, Target.of((8, 0))).is_emulable
    assert not missing_feature(code, B200)


@pytest.mark.parametrize(
    "code",
    [
        f"// {TCGEN05} arch::Sm100\n/* CUDA_R_4F_E2M1\n */",
        'printf("no tcgen05.mma, nor arch::Sm100"); bool use_tcgen05;',
        'asm("mov.b32 %0, 1; // tcgen05.ld would do\\n");',
        "// goes on \\\n arch::Sm100",
    ],
)
def test_comments_and_messages_are_not(code):
    assert not missing_feature(code, HOPPER) and not dormant_feature(code, HOPPER)


def test_geforce_blackwell_has_fp4_but_no_tensor_memory():
    assert missing_feature(TCGEN05, Target.of((12, 0)))
    assert not missing_feature("CUDA_R_4F_E2M1", Target.of((12, 0)))


@needs_nvcc
@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        (cuda_entry("", cpp="auto type = CUDA_R_4F_E2M1;"), "cuBLASLt"),
        (cuda_entry("#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 1000\n#error no\n#endif"), "guard"),
        (cuda_entry("#ifdef __CUDA_ARCH__\nstatic_assert(__CUDA_ARCH__ >= 1000);\n#endif"), "guard"),
        (cuda_entry("__global__ void k(float2* p) { *p = __fadd2_rn(*p, *p); }"), "__fadd2_rn"),
        (
            cuda_entry(
                "__global__ void k(int* p, short* h) {"
                ' asm("cvt.rn.f16x2.e2m3x2 %0, %1;" : "=r"(*p) : "h"(*h)); }'
            ),
            "e2m3x2",
        ),
    ],
    ids=["cuBLASLt", "#error", "static_assert", "an intrinsic", "other PTX"],
)
def test_a_build_for_hopper_is_refused(cpu, source, phrase):
    assert_verdict(check(cpu, source, HOPPER), "unsupported", phrase, "Blackwell")


@needs_nvcc
@pytest.mark.parametrize(
    ("code", "phrase"),
    [
        # The last line would fail the build, if it got that far.
        (f"#define FENCE {TCGEN05}\n__global__ void k() {{ FENCE }}\nnot C++", "tcgen05"),
        ('#include "cutlass/absent.h"\nusing A = cutlass::arch::Sm100;', "Sm100"),
    ],
    ids=["tcgen05", "CUTLASS"],
)
def test_tensor_cores_are_emulated_only_on_hopper(cpu, code, phrase):
    assert_verdict(check(cpu, cuda_entry(code), Target.of((8, 9))), "unsupported", phrase, "Blackwell")


def guarded(otherwise):
    return cuda_entry(
        gemv_source(LOAD=f"\n#if __CUDA_ARCH__ >= 1000\n{TCGEN05}\n#else\n{otherwise}\n#endif\n")
    )


@needs_nvcc
def test_code_that_is_kept_for_blackwell_does_not_stop_a_build(cpu):
    compiled = check(cpu, guarded("c = *p;"), HOPPER)
    assert_verdict(compiled, "built")
    assert compiled.notes.obstacle.was_compiled_out
    assert_verdict(check(cpu, cuda_entry("", cpp="#if 0\nauto t = CUDA_R_4F_E2M1;\n#endif"), HOPPER), "built")


DOT_SCALED = """
import triton, triton.language as tl
@triton.jit
def product(x, scales, out):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    a, s = tl.load(x + 64 * i + j), tl.load(scales + 8 * i + tl.arange(0, 8)[None, :])
    tl.store(out + 128 * i + i.T, tl.dot_scaled(a, s, "e2m1", a.T, s, "e2m1"))
"""
CALL_DOT_SCALED = "product[(1,)](data[0].view(torch.uint8), data[2], torch.empty(1 << 14, device='cuda'))"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "verdict", "phrase"),
    [
        (cuda_entry(gemv_source(LOAD=f"/* {TCGEN05} */ c = {{}};")), "wrong", ""),
        (entry(CALL_DOT_SCALED, DOT_SCALED), "unsupported", "tl.dot_scaled"),
    ],
    ids=["a comment", "dot_scaled"],
)
def test_verdicts_before_blackwell(gpu, source, verdict, phrase):
    if gpu.judge.device.target.is_blackwell:
        pytest.skip("this GPU has it all")
    assert_verdict(gpu.run(source, mode="test"), verdict, phrase)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("cute.compile(f, options='--opt-level 2 --gpu-arch sm_100a')", True),
        ("os.environ['CUTE_DSL_ARCH'] = 'sm_100a'", True),
        ("os.environ['CUTE_DSL_ARCH'] = 'sm_90a'", False),
        ("'''Was built with --gpu-arch sm_100a''' # CUTE_DSL_ARCH\nname = 'sm_100a'", False),
    ],
)
def test_a_cute_dsl_build_for_another_gpu_is_noted(source, named):
    watch_dsls(source, HOPPER, notes := Notes())
    assert bool(notes.obstacle) is named
    assert not named or (notes.obstacle.is_emulable and "build for sm_100a" in notes.obstacle.text)


def test_the_cute_dsls_errors_are_told_apart():
    error = type("DSLBaseError", (Exception,), {})
    assert (
        "B200" in cute_refusal(error("expects arch to be one of [Arch.sm_100a], but got sm_90a"), HOPPER).text
    )
    assert not cute_refusal(error("bad layout\n 3 | # tcgen05 on sm_100a"), HOPPER)


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("-q numpy no-such-thing>=2 > log", ["no-such-thing>=2"]),
        ("--index-url https://example.org/x -U 'numpy==0.1'", ["numpy==0.1"]),
        ("--target vendor torch", []),
    ],
)
def test_what_pip_is_asked_for(command, missing):
    assert missing_requirements(command) == missing


PIP = "import subprocess; subprocess.check_call([sys.executable, '-m', 'pip', 'install', '{}'])"
SCALED_MM = "torch._scaled_mm(data[0][:, :, 0], data[1][:, :, 0].T, data[2], data[3])"


@pytest.mark.parametrize(
    ("top", "verdict", "phrase"),
    [
        (PIP.format("no-such-thing"), "unsupported", "pip install no-such-thing"),
        ("os.system('pip install no-such-thing')", "passed", ""),
        (PIP.format("numpy"), "passed", ""),
        ("assert os.system('cd / && uv pip install numpy 2>&1 && exit 3') == 3 << 8", "passed", ""),
        pytest.param(
            "import cutlass.cute",
            "unsupported",
            "pip install nvidia-cutlass-dsl",
            marks=pytest.mark.skipif(bool(importlib.util.find_spec("cutlass")), reason="it is installed"),
        ),
    ],
    ids=["missing", "missing and not needed", "already there", "in a shell", "an import"],
)
def test_packages(cpu, top, verdict, phrase):
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), verdict, phrase)


@pytest.mark.parametrize(
    ("name", "verdict", "phrase"),
    [
        ("make_fragment", "unsupported", "nvidia-cutlass-dsl==4.3.5"),
        ("make_magic", "build-error", "make_magic"),
    ],
)
def test_a_name_that_the_cute_dsl_has_dropped_is_no_fault_of_the_entrys(cpu, name, verdict, phrase):
    top = f"import types\ntypes.ModuleType('cutlass.cute').{name}"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), verdict, phrase)


def test_scaled_mm_without_emulation(cpu):
    run = cpu.run(entry(f"return {SCALED_MM}"), emulate=False)
    assert_verdict(run, "unsupported", "_scaled_mm", "Blackwell")
    assert run.emulated == () and not run.emulation_allowed


@pytest.mark.parametrize(("right_calls", "verdict"), [(0, "unsupported"), (1, "wrong")])
def test_an_obstacle_excuses_only_an_entry_that_never_worked(cpu, right_calls, verdict):
    body = f"""
    try:
        {SCALED_MM}
    except RuntimeError:
        calls.append(1)
    return ref_kernel(data) if len(calls) <= {right_calls} else data[-1]
    """
    assert_verdict(cpu.run(entry(body, "calls = []"), emulate=False), verdict)
