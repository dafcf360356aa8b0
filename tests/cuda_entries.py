"""Small CUDA entries, as written for a B200. With none of torch's headers they build in seconds."""

import shutil

import pytest

from harness.builds.toolkit import cuda_home
from harness.compat.targets import B200
from harness.launch.compile_only import BuildTarget, compile_only
from harness.model.job import Options
from tests.support import entry

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
needs_nvcc = pytest.mark.skipif(not cuda_home(), reason="no nvcc")
FOR_B200 = ["-gencode=arch=compute_100a,code=sm_100a"]

# One thread a row. Each of the three steps is either plain C++ or one of Blackwell's instructions.
GEMV = r"""
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <stdint.h>
struct alignas(32) Chunk { union { uint32_t w[8]; uint64_t d[4]; uint8_t bytes[32]; }; };
__device__ Chunk load(const Chunk* p) { Chunk c; LOAD return c; }
__device__ __half2_raw decode(uint32_t byte) { union { uint32_t r; __half2_raw h; }; DECODE return h; }
__device__ float multiply_add(uint16_t x, uint16_t y, float sum) { MULTIPLY_ADD return sum; }
__device__ float scale(uint8_t byte) { return __half2float(__nv_cvt_fp8_to_halfraw(byte, __NV_E4M3)); }
__global__ void gemv(const Chunk* a, const Chunk* b, const uint8_t* sfa, const uint8_t* sfb, half* c,
                     int m, int chunks) {
    size_t row = blockIdx.x * 32 + threadIdx.x, of_a = row * chunks, of_b = row / m * 128 * chunks;
    float total = 0;
    for (int i = 0; i < chunks; ++i) {
        Chunk x = load(a + of_a + i), y = load(b + of_b + i);
        for (int block = 0; block < 4; ++block) {
            float sum = 0;
            for (int j = 8 * block; j < 8 * block + 8; ++j) {
                __half2_raw u = decode(x.bytes[j]), v = decode(y.bytes[j]);
                sum = multiply_add(u.y, v.y, multiply_add(u.x, v.x, sum));
            }
            total += sum * scale(sfa[4 * (of_a + i) + block]) * scale(sfb[4 * (of_b + i) + block]);
        }
    }
    c[row] = __float2half(total);
}
extern "C" void launch(Chunk* a, Chunk* b, uint8_t* sfa, uint8_t* sfb, half* c, long m, long k, long l) {
    gemv<<<m * l / 32, 32>>>(a, b, sfa, sfb, c, m, k / 64);
}
"""
PLAIN = {
    "LOAD": "c = *p;",
    "DECODE": "h = __nv_cvt_fp4x2_to_halfraw2(byte, __NV_E2M1);",
    "MULTIPLY_ADD": "sum += __half2float(__ushort_as_half(x)) * __half2float(__ushort_as_half(y));",
}
_WORDS = ", ".join(f'"=r"(c.w[{i}])' for i in range(8))
_DOUBLES = ", ".join(f'"=l"(c.d[{i}])' for i in range(4))
BLACKWELL = {
    "cvt.rn.f16x2.e2m1x2": {
        "DECODE": r'asm("{ .reg .b8 b, x, y, z; mov.b32 {b, x, y, z}, %1;\n cvt.rn.f16x2.e2m1x2 %0, b; }"'
        ' : "=r"(r) : "r"(byte));'
    },
    "ld.global.nc.L1::no_allocate.L2::evict_first.v8.b32": {
        "LOAD": 'asm("ld.global.nc.L1::no_allocate.L2::evict_first.v8.b32 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8];"'
        f' : {_WORDS} : "l"(p));'
    },
    "ld.global.L2::evict_last.L2::256B.v4.u64": {
        "LOAD": 'asm("ld.global.L2::evict_last.L2::256B.v4.u64 {%0, %1, %2, %3}, [%4];"'
        f' : {_DOUBLES} : "l"(p));'
    },
    "fma.rn.f32.f16": {"MULTIPLY_ADD": 'asm("fma.rn.f32.f16 %0, %1, %2, %0;" : "+f"(sum) : "h"(x), "h"(y));'},
}
LAUNCH = """
a, b, sfa, sfb, _, _, c = data
arguments = [t.data_ptr() for t in (a, b, sfa, sfb, c)] + [a.shape[0], 2 * a.shape[1], a.shape[2]]
lib.launch(*map(ctypes.c_long, arguments))
return c
"""
IMPORTS = "import ctypes\nfrom torch.utils.cpp_extension import load, load_inline\n"


def gemv_source(**steps):
    source = GEMV
    for name, code in (PLAIN | steps).items():
        source = source.replace(name, code)
    return source


def inline(cuda, flags=FOR_B200, cpp=""):
    """An expression for the library. `flags` may be an expression too."""
    options = f"extra_cuda_cflags={flags}, is_python_module=False, no_implicit_headers=True"
    return f"ctypes.CDLL(load_inline('small', {cpp!r}, r'''{cuda}''', {options}))"


def cuda_entry(cuda, flags=FOR_B200, top="", body=LAUNCH, cpp=""):
    return entry(body, f"{IMPORTS}{top}\nlib = {inline(cuda, flags, cpp)}")


def check(bench, source, gpu=B200, name=None, **options):
    submission = bench.submission(source, name=name)
    return compile_only(bench.launcher, submission, Options(**options), BuildTarget(gpu), lambda step: None)
