#!POPCORN leaderboard nvfp4_gemv
#!POPCORN gpus H100 H200 B200
"""CUDA: a warp takes two rows of A, and does its sums in integers.

Twice an E2M1 magnitude is a small integer, so `prmt` can look four of them up at once and `dp4a` can
multiply and add them. B is decoded once, with its signs. For A, `prmt` gives zero for a nibble whose top
bit is set, so one look-up yields the positive elements and one with the signs flipped the negative ones.
"""

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

constexpr int ROWS = 2, WARPS = 4;

// Twice each of the four low nibbles, a byte each, with zero for the negative ones.
__device__ __forceinline__ int positives(uint32_t nibbles) {
    int bytes;
    asm("prmt.b32 %0, 0x03020100, 0x0c080604, %1;" : "=r"(bytes) : "r"(nibbles));
    return bytes;
}

__device__ __forceinline__ int negatives(uint32_t nibbles) { return positives(nibbles ^ 0x8888); }

__device__ __forceinline__ float2 scale_pair(uint16_t bytes) {
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(bytes, __NV_E4M3));
}

// A step is 16 bytes: two blocks of 16 elements, and their two scales.
__global__ void __launch_bounds__(32 * WARPS) gemv(
        const uint4* __restrict__ a, const uint4* __restrict__ b, const uint16_t* __restrict__ sfa,
        const uint16_t* __restrict__ sfb, half* __restrict__ c, int m, int steps) {
    const int lane = threadIdx.x % 32;
    const size_t first_row = (blockIdx.x * WARPS + threadIdx.x / 32) * ROWS;  // counted through all batches
    const size_t b_start = first_row / m * 128 * steps;
    float sums[ROWS] = {};

    #pragma unroll 2
    for (int step = lane; step < steps; step += 32) {
        const uint4 b_step = b[b_start + step];
        const uint32_t b_words[4] = {b_step.x, b_step.y, b_step.z, b_step.w};
        const float2 b_scales = scale_pair(sfb[b_start + step]);
        int b_quads[8];
        #pragma unroll
        for (int i = 0; i < 8; ++i) {
            const uint32_t nibbles = b_words[i / 2] >> (i % 2 * 16);
            // Byte by byte, 128 + positive - negative never borrows from its neighbour.
            b_quads[i] = ((positives(nibbles) | 0x80808080) - negatives(nibbles)) ^ 0x80808080;
        }
        #pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const size_t at = (first_row + row) * steps + step;
            const uint4 a_step = __ldcs(a + at);
            const uint32_t a_words[4] = {a_step.x, a_step.y, a_step.z, a_step.w};
            const float2 a_scales = scale_pair(__ldcs(sfa + at));
            int plus[2] = {}, minus[2] = {};
            #pragma unroll
            for (int i = 0; i < 8; ++i) {
                const uint32_t nibbles = a_words[i / 2] >> (i % 2 * 16);
                plus[i / 4] = __dp4a(positives(nibbles), b_quads[i], plus[i / 4]);
                minus[i / 4] = __dp4a(negatives(nibbles), b_quads[i], minus[i / 4]);
            }
            sums[row] += (plus[0] - minus[0]) * (a_scales.x * b_scales.x);
            sums[row] += (plus[1] - minus[1]) * (a_scales.y * b_scales.y);
        }
    }

    #pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        for (int offset = 16; offset; offset /= 2) sums[row] += __shfl_xor_sync(~0u, sums[row], offset);
        if (lane == 0) c[first_row + row] = __float2half(sums[row] / 4);  // both operands were doubled
    }
}

void launch(uint64_t a, uint64_t b, uint64_t sfa, uint64_t sfb, uint64_t c, int m, int k, int l,
            uint64_t stream) {
    gemv<<<m * l / (ROWS * WARPS), 32 * WARPS, 0, (cudaStream_t)stream>>>(
        (uint4*)a, (uint4*)b, (uint16_t*)sfa, (uint16_t*)sfb, (half*)c, m, k / 32);
}
"""

# Passing addresses keeps torch's headers, and most of the compile time, out of the build.
BINDING = r"""
#include <pybind11/pybind11.h>
void launch(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, int, int, int, uint64_t);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("launch", &launch); }
"""

extension = load_inline("gemv_dp4a", BINDING, CUDA, extra_cuda_cflags=["-O3"], no_implicit_headers=True)


def custom_kernel(data: input_t) -> output_t:
    a, b, sfa, sfb, _, _, c = data
    m, half_k, l = a.shape
    addresses = (tensor.data_ptr() for tensor in (a, b, sfa, sfb, c))
    extension.launch(*addresses, m, 2 * half_k, l, torch.cuda.current_stream().cuda_stream)
    return c
