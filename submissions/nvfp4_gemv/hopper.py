#!POPCORN leaderboard nvfp4_gemv
#!POPCORN gpus H100 H200
"""Hopper: `cuda_dp4a`'s integer sums, arranged so that memory never waits for them.

A block of a few warps takes four rows of A and spreads its threads along K. Each thread asks for all of
a step's bytes before it uses any, and decodes its piece of B once for the four rows. With an H200's memory
the integer unit is nearly the limit, so shifts and conversions are left to other units.
"""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

constexpr int ROWS = 4, MOST_WARPS = 4;
// 1.5 * 2^23 as a float. A small integer that is added to these bits is added to the float.
constexpr int FLOAT_BASE = 0x4b400000;

// Twice each of four nibbles, a byte each. `prmt` gives zero for a nibble whose top bit, the sign, is set.
__device__ __forceinline__ int positives(const uint4& step, int quad, uint32_t flip = 0) {
    const uint32_t word = (&step.x)[quad / 2] ^ flip;
    const uint32_t nibbles = quad % 2 ? __dp2a_lo(word, 0x0100u, 0u) : word;  // word >> 16, by the multiplier
    int bytes;
    asm("prmt.b32 %0, 0x03020100, 0x0c080604, %1;" : "=r"(bytes) : "r"(nibbles));
    return bytes;
}

__device__ __forceinline__ int negatives(const uint4& step, int quad) {
    return positives(step, quad, 0x88888888);
}

__device__ __forceinline__ float2 scale_pair(uint16_t bytes) {
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(bytes, __NV_E4M3));
}

// The lanes whose `bit` is set go on with `high`, and the others with `low`: one shuffle for two rows.
__device__ __forceinline__ float fold(float low, float high, int bit) {
    const bool upper = threadIdx.x & bit;
    return (upper ? high : low) + __shfl_xor_sync(~0u, upper ? low : high, bit);
}

// A step is 16 bytes: two blocks of 16 elements, and their two scales. The bounds leave the compiler
// registers enough to keep all of a step's loads in flight.
__global__ void __launch_bounds__(32 * MOST_WARPS, 32 / MOST_WARPS) gemv(
        const uint4* __restrict__ a, const uint4* __restrict__ b, const uint16_t* __restrict__ sfa,
        const uint16_t* __restrict__ sfb, half* __restrict__ c, int m, int steps) {
    const int first_row = blockIdx.y * m + blockIdx.x * ROWS, b_start = blockIdx.y * 128 * steps;
    a += size_t(first_row) * steps, sfa += size_t(first_row) * steps;
    float sums[ROWS] = {};

    #pragma unroll 1
    for (int step = threadIdx.x; step < steps; step += blockDim.x) {
        const uint4 b_step = __ldg(b + b_start + step);
        const uint16_t b_pair = __ldg(sfb + b_start + step);
        uint4 a_steps[ROWS];
        uint16_t a_pairs[ROWS];
        #pragma unroll
        for (int row = 0; row < ROWS; ++row)
            asm volatile("ld.global.nc.L2::128B.u16 %0, [%1];"
                         : "=h"(a_pairs[row]) : "l"(sfa + row * steps + step));
        #pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            uint4& to = a_steps[row];
            asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w) : "l"(a + row * steps + step));
        }

        const float2 b_scales = scale_pair(b_pair);
        int b_quads[8];
        #pragma unroll
        for (int i = 0; i < 8; ++i)  // byte by byte, 128 + positive - negative never borrows
            b_quads[i] = (positives(b_step, i) + 0x80808080 - negatives(b_step, i)) ^ 0x80808080;
        #pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const float2 a_scales = scale_pair(a_pairs[row]);
            int plus[2] = {FLOAT_BASE, FLOAT_BASE}, minus[2] = {FLOAT_BASE, FLOAT_BASE};
            #pragma unroll
            for (int i = 0; i < 8; ++i) {
                plus[i / 4] = __dp4a(positives(a_steps[row], i), b_quads[i], plus[i / 4]);
                minus[i / 4] = __dp4a(negatives(a_steps[row], i), b_quads[i], minus[i / 4]);
            }
            sums[row] += (__int_as_float(plus[0]) - __int_as_float(minus[0])) * (a_scales.x * b_scales.x);
            sums[row] += (__int_as_float(plus[1]) - __int_as_float(minus[1])) * (a_scales.y * b_scales.y);
        }
    }

    // Each eight lanes end with one row's sum.
    float sum = fold(fold(sums[0], sums[2], 16), fold(sums[1], sums[3], 16), 8);
    for (int bit = 4; bit; bit /= 2) sum += __shfl_xor_sync(~0u, sum, bit);
    const int row = threadIdx.x % 32 / 8;
    if (blockDim.x > 32) {
        __shared__ float by_warp[MOST_WARPS][ROWS];
        if (threadIdx.x >= 32 && threadIdx.x % 8 == 0) by_warp[threadIdx.x / 32][row] = sum;
        __syncthreads();
        if (threadIdx.x >= 32) return;
        #pragma unroll
        for (int warp = 1; warp < MOST_WARPS; ++warp)
            if (32 * warp < blockDim.x) sum += by_warp[warp][row];
    }
    if (threadIdx.x % 8 == 0) c[first_row + row] = __float2half(sum / 4);  // both operands were doubled
}

int attribute(cudaDeviceAttr which) {
    int device, value;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&value, which, device);
    return value;
}

// What the first call finds out.
struct Card {
    int multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
    // The clock is in kHz, with two transfers a tick, and the width is in bits.
    double memory_gb_s = attribute(cudaDevAttrMemoryClockRate) * 2e-6
                         * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;

    int warps_a_block(int blocks, int steps) const {
        // More warps read longer pieces of a row, which suits memory, but they have more sums to add up.
        // An H100 has time for that, at 25 GB/s a multiprocessor. An H200, at 36, does not.
        if (memory_gb_s < 30 * multiprocessors && steps >= 32 * MOST_WARPS) return MOST_WARPS;
        // A multiprocessor holds 32 of these warps. A second one a block pays until the card is full.
        return blocks < 32 * multiprocessors ? 2 : 1;
    }
};

extern "C" int launch(uint4* a, uint4* b, uint16_t* sfa, uint16_t* sfb, half* c, cudaStream_t stream,
                      int m, int k, int l) {
    static const Card card;
    const int steps = k / 32, warps = card.warps_a_block(m / ROWS * l, steps);
    gemv<<<dim3(m / ROWS, l), 32 * warps, 0, stream>>>(a, b, sfa, sfb, c, m, steps);
    return cudaGetLastError();
}
"""

# A plain library keeps torch's headers, and most of the compile time, out of the build.
FLAGS = ["-O3"]
library = ctypes.CDLL(
    load_inline("gemv", "", CUDA, extra_cuda_cflags=FLAGS, is_python_module=False, no_implicit_headers=True)
)


def custom_kernel(data: input_t) -> output_t:
    a, b, sfa, sfb, _, _, c = data
    m, half_k, l = a.shape
    pointers = [tensor.data_ptr() for tensor in (a, b, sfa, sfb, c)]
    pointers.append(torch.cuda.current_stream().cuda_stream)
    if error := library.launch(*map(ctypes.c_void_p, pointers), m, 2 * half_k, l):
        raise torch.cuda.CudaError(error)
    return c
