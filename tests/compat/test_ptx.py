import subprocess

import pytest

from harness.builds.toolkit import cuda_home
from harness.compat.ptx import lower
from harness.compat.targets import Target
from harness.compat.tcgen05 import module
from tests.cuda_entries import BLACKWELL, check, cuda_entry, gemv_source, needs_nvcc
from tests.support import assert_verdict

MODULE = """.version 8.8
.target {target}
.address_size 64
.entry k() {{
.reg .b8 %c; .reg .b16 %h<2>; .reg .b32 %r<8>; .reg .f32 %f<8>; .reg .b64 %d<5>; .reg .pred %p;
{code}
}}
"""
FORMS = [
    "cvt.rn.f16x2.e2m1x2 %r0, %c;",
    "@!%p cvt.rn.relu.f16x2.e2m1x2\n%r0 , // first\n%c ;",
    "cvt.rn.satfinite.e2m1x2.f32 %c, %f0, 0f3F800000;",
    "@%p cvt.rn.satfinite.relu.e2m1x2.f32 %c, %f0, %f1;",
    "ld.global.L1::evict_last.L2::evict_last.v4.u64 {%d0, %d1, %d2, %d3}, [%d0+-64];",
    "@%p ld.global.nc.L2::cache_hint.L2::128B.v8.f32 {%f0,%f1,%f2,_,%f4,%f5,%f6,%f7}, [ %d0 + 32 ], %d4;",
    "again:ld.relaxed.gpu.global.v4.f64 {%d0, %d1, %d2, %d3}, [%d4];",
    "st.global.L2::evict_first.v8.b32 [%d0], {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7};",
    "st.global.v4.b64 [%d4], {%d0, _, %d2, %d3};",
    "ld.global .v4 .u64 {%d0, %d1, %d2, %d3}, [%d4];",
    "fma.rn.f32.f16 %f0, %h0, %h1, %f0;",
    "{fma.rz.sat.f32.bf16 %f0, %h0, %h1, 0f00000000;}",
    "add.f32.f16 %f0, %h0, %f1;",
    "sub.rm.f32.bf16 %f0, %h0, %f1;",
    "fma.rn.ftz.f32x2 %d0, %d1, %d2, %d0;",
    "mul.f32x2 %d0, %d1, %d2;",
]


def assembler_errors(code, target, folder):
    (file := folder / "k.ptx").write_text(MODULE.format(target=target, code=code))
    command = [cuda_home() / "bin" / "ptxas", f"-arch={target}", file, "-o", folder / "k.cubin"]
    return subprocess.run(command, capture_output=True, text=True).stderr


@needs_nvcc
@pytest.mark.parametrize("code", FORMS)
def test_each_form_is_blackwells_and_assembles_for_older_gpus_once_lowered(code, tmp_path):
    lowered, counts = lower(code)
    assert sum(counts.values()) == 1 and lowered.count("\n") == code.count("\n")
    assert not assembler_errors(code, "sm_100a", tmp_path)
    assert assembler_errors(code, "sm_90a", tmp_path)
    assert not assembler_errors(lowered, "sm_90a", tmp_path) + assembler_errors(lowered, "sm_80", tmp_path)


@needs_nvcc
@pytest.mark.parametrize(
    "code",
    [
        "cvt.rn.bf16x2.e2m1x2 %r0, %c;",
        "@%p cvt.rn.relu.satfinite.bf16x2.e2m1x2 %r0, %c;",
        "cvt.rn.satfinite.e2m1x2.f16x2 %c, %r0;",
        "@!%p cvt.rn.satfinite.relu.e2m1x2.bf16x2 %c, %r0;",
    ],
)
def test_the_forms_that_are_newer_than_cuda_13_0_are_lowered_too(code, tmp_path):
    lowered, counts = lower(code)
    assert sum(counts.values()) == 1
    assert not assembler_errors(lowered, "sm_90a", tmp_path) + assembler_errors(lowered, "sm_80", tmp_path)


@pytest.mark.parametrize(
    "code",
    [
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d0]; ld.global.v2.u64 {%d0, %d1}, [%d0];",
        "cvt.f32.f16 %f0, %h0; cvt.rn.f16x2.e4m3x2 %r0, %h0; fma.rn.f16 %h0, %h0, %h0, %h0;",
        "cvt.rs.satfinite.e2m1x4.f32 %h0, {%f0, %f1, %f2, %f3}, %r0;",
        "ld.global.v8.b32 {%r0}, [%d0]; fma.rn.f32.f16 %f0; ld.global.v8.b32;",
        "tcgen05.ld.sync.aligned.16x64b.x1.b32 {%r0}, [%r1];",
        '.file 1 "//x"',
    ],
)
def test_other_and_malformed_instructions_are_left_alone(code):
    assert lower(code) == (code, {})


def test_a_comment_is_no_instruction():
    assert not lower("// fma.rn.f32.f16 a, b, c, d;\n/* cvt.rn.f16x2.e2m1x2 a, b; */")[1]


@pytest.mark.gpu
@pytest.mark.parametrize("opcode", BLACKWELL)
def test_an_entry_with_each_instruction_passes_and_its_record_says_so(gpu, opcode):
    run = gpu.run(cuda_entry(gemv_source(**BLACKWELL[opcode])))
    assert_verdict(run, "passed")
    assert run.full_range is True
    if not gpu.judge.device.target.is_blackwell:
        assert run.emulated == ("lowered", "retarget") and run.rewrites[1].startswith(f"{opcode} lowered")


@needs_nvcc
def test_without_emulation_nothing_is_rewritten(cpu):
    source, hopper = gemv_source(**BLACKWELL["fma.rn.f32.f16"]), Target.of((9, 0))
    assert_verdict(check(cpu, cuda_entry(source), hopper, emulate=False), "unsupported", "sm_100a")
    assert_verdict(check(cpu, cuda_entry(source, []), hopper, name="same"), "built")
    refused = check(cpu, cuda_entry(source, []), hopper, name="same", emulate=False)
    assert_verdict(refused, "unsupported", "fma", "Blackwell")
    assert not refused.notes.emulated


# Thread i counts where an instruction differs from NVIDIA's own software, or from the plain fp32 one.
EXACT = r"""
#include <cuda_bf16.h>
#include <cuda_fp4.h>
#include <stdint.h>
#define BYTE_IN(op, out, in) \
    asm("{ .reg .b8 b; cvt.u8.u32 b, %1; " op " %0, b; }" : "=r"(out) : "r"(in))
#define BYTE_OUT(op, out, x, y) \
    asm("{ .reg .b8 b; " op " b, %1, %2; cvt.u32.u8 %0, b; }" : "=r"(out) : "f"(x), "f"(y))
__device__ bool differ(float x, float y) { return __float_as_uint(x) != __float_as_uint(y); }
__device__ uint32_t code(float x) { return __nv_cvt_double_to_fp4(x, __NV_E2M1, cudaRoundNearest); }
__device__ uint32_t positive(float x) { return x != x ? 7 : x > 0 ? code(x) : 0; }
__global__ void exact(uint32_t* decoded, uint32_t* wrong, uint64_t* memory) {
    uint32_t i = blockIdx.x * 256 + threadIdx.x, got, mixed = i * 2654435761u;
    if (i < 256) {
        BYTE_IN("cvt.rn.f16x2.e2m1x2", decoded[i], i);
        BYTE_IN("cvt.rn.relu.f16x2.e2m1x2", decoded[256 + i], i);
    }
    for (int step = -1; step <= 1; ++step) {  // every bf16, which takes in each tie, and its neighbours
        float x = __uint_as_float((i << 16) + step), y = int(mixed) / 3e8f;
        BYTE_OUT("cvt.rn.satfinite.e2m1x2.f32", got, x, y);
        atomicAdd(wrong, got != (code(x) << 4 | code(y)));
        BYTE_OUT("cvt.rn.satfinite.relu.e2m1x2.f32", got, y, x);
        atomicAdd(wrong + 1, got != (positive(y) << 4 | positive(x)));
    }
    uint16_t u = i, v = mixed >> 16;
    float x = __half2float(__ushort_as_half(u)), y = __half2float(__ushort_as_half(v));
    float z = int(mixed) / 7e4f, f;
    asm("fma.rn.f32.f16 %0, %1, %2, %3;" : "=f"(f) : "h"(u), "h"(v), "f"(z));
    atomicAdd(wrong + 2, differ(f, __fmaf_rn(x, y, z)));
    asm("fma.rz.f32.bf16 %0, %1, %2, %3;" : "=f"(f) : "h"(u), "h"(v), "f"(z));
    atomicAdd(wrong + 3, differ(f, __fmaf_rz(__uint_as_float(u << 16), __uint_as_float(v << 16), z)));
    asm("sub.f32.f16 %0, %1, %2;" : "=f"(f) : "h"(u), "f"(z));
    atomicAdd(wrong + 4, differ(f, __fsub_rn(x, z)));
    union { float2 two; uint64_t bits; } p{{x, y}}, q{{z, x}};
    asm("fma.rn.f32x2 %0, %0, %1, %1;" : "+l"(p.bits) : "l"(q.bits));
    atomicAdd(wrong + 5, differ(p.two.x, __fmaf_rn(x, z, z)) || differ(p.two.y, __fmaf_rn(y, x, x)));
    // The second store spares one word, and the load overwrites its own address.
    uint64_t a = uint64_t(memory + 4 * i), b, c, d;
    asm volatile("st.global.v8.b32 [%0], {%1, %2, %1, %1, %2, %2, %2, %1};" :: "l"(a), "r"(i), "r"(mixed));
    asm volatile("st.global.v4.b64 [%0], {_, _, %1, _};" :: "l"(a), "l"(7ull));
    asm volatile("ld.global.v4.u64 {%0, %1, %2, %3}, [%0];" : "+l"(a), "=l"(b), "=l"(c), "=l"(d));
    auto word = [](uint64_t low, uint64_t high) { return high << 32 | low; };
    atomicAdd(wrong + 6, a != word(i, mixed) || b != word(i, i) || c != 7 || d != word(mixed, i));
    atomicAdd(wrong + 7, 1);
#if __CUDA_ARCH__ < 1000  // CUDA 13.0 cannot assemble these for Blackwell
    uint32_t pair = uint32_t(v) << 16 | u, half;
    asm("{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.f16x2 b, %1; cvt.u32.u8 %0, b; }" : "=r"(got) : "r"(pair));
    atomicAdd(wrong, got != (code(y) << 4 | code(x)));
    asm("{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.bf16x2 b, %1; cvt.u32.u8 %0, b; }" : "=r"(got) : "r"(pair));
    atomicAdd(wrong, got != (code(__uint_as_float(v << 16)) << 4 | code(__uint_as_float(u << 16))));
    BYTE_IN("cvt.rn.bf16x2.e2m1x2", got, i);
    BYTE_IN("cvt.rn.f16x2.e2m1x2", half, i);
    atomicAdd(wrong, differ(__uint_as_float(got << 16), __half2float(__ushort_as_half(half))));
    atomicAdd(wrong, differ(__uint_as_float(got & 0xffff0000), __half2float(__ushort_as_half(half >> 16))));
#endif
}
extern "C" void launch(uint32_t* decoded, uint32_t* wrong, uint64_t* memory) {
    exact<<<256, 256>>>(decoded, wrong, memory);
}
"""
COMPARE = """
decoded, wrong, memory = (torch.zeros(n, dtype=torch.int32, device="cuda") for n in (512, 8, 8 << 16))
lib.launch(*(ctypes.c_long(tensor.data_ptr()) for tensor in (decoded, wrong, memory)))
values = [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1, 1.5, 2, 3, 4, 6.0)]
pairs = torch.tensor([(low, high) for high in values for low in values], dtype=torch.half)
expected = torch.cat([pairs, pairs.where(pairs > 0, 0)]).view(torch.int32).flatten()
assert decoded.tolist() == expected.tolist(), (decoded.cpu() != expected).nonzero().flatten()
assert wrong.tolist() == [0] * 7 + [1 << 16], wrong
return ref_kernel(data)
"""


@needs_nvcc
@pytest.mark.parametrize("capability", [(9, 0), (10, 0)])
def test_the_exactness_check_compiles_and_is_lowered_only_before_blackwell(cpu, capability):
    compiled = check(cpu, cuda_entry(EXACT, body=COMPARE), Target.of(capability))
    assert_verdict(compiled, "built")
    assert len(compiled.notes.rewrites) == (15 if capability == (9, 0) else 0)


@pytest.mark.gpu
def test_all_256_bytes_and_every_other_lowering_are_bit_exact(gpu):
    assert_verdict(gpu.run(cuda_entry(EXACT, body=COMPARE), mode="test"), "passed")


@pytest.mark.timeout(60)
def test_a_module_whose_braces_never_close_does_not_hang():
    assert [function.name for function in module._functions(".entry k() { ret;")] == ["k"]


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("start", "repeated", "end"),
    [
        ("ld.b32 r, ", "[a, ", ";"),
        ("", "ld.b32 ", ""),
        ("", "/* ", ""),
        (".entry ", "k", ""),
        ("", ".func f ", ""),
    ],
)
def test_long_malformed_ptx_is_left_as_it_is_and_does_not_hang(start, repeated, end):
    text = start + repeated * 300_000 + end
    assert not module.exact.lower(text)[1] and not list(module._functions(text))
