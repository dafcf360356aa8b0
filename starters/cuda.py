#!POPCORN gpus H100 H200 B200
"""CUDA: a warp makes one element of the result, and each of its lanes takes every 32nd block along K."""

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

constexpr int WARPS = 4;

// A code's bits, placed in an fp16, read as its value times 2**-14. Bit 3 is the sign.
__device__ float element(unsigned code) {
    return __half2float(__ushort_as_half((code & 8) << 12 | (code & 7) << 9)) * 16384.f;
}

// A block is 16 elements: one 64-bit word, lowest nibble first, and one scale.
__global__ void product(const uint64_t* a, const __nv_fp8_e4m3* sfa, const uint64_t* b,
                        const __nv_fp8_e4m3* sfb, float* out, int m, int n, int b_rows, int blocks) {
    const int i = blockIdx.x * WARPS + threadIdx.y, j = blockIdx.y, batch = blockIdx.z;
    if (i >= m) return;
    const size_t a_row = (size_t(batch) * m + i) * blocks, b_row = (size_t(batch) * b_rows + j) * blocks;
    float sum = 0;
    for (int block = threadIdx.x; block < blocks; block += 32) {
        const uint64_t a_word = a[a_row + block], b_word = b[b_row + block];
        float dot = 0;
        for (int shift = 0; shift < 64; shift += 4)
            dot += element(a_word >> shift) * element(b_word >> shift);
        sum += dot * float(sfa[a_row + block]) * float(sfb[b_row + block]);
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(0xffffffff, sum, lanes);
    if (threadIdx.x == 0) out[(size_t(batch) * m + i) * n + j] = sum;
}

void launch(size_t a, size_t sfa, size_t b, size_t sfb, size_t out, int m, int n, int l, int b_rows,
            int blocks, size_t stream) {
    product<<<dim3((m + WARPS - 1) / WARPS, n, l), dim3(32, WARPS), 0, (cudaStream_t)stream>>>(
        (uint64_t*)a, (__nv_fp8_e4m3*)sfa, (uint64_t*)b, (__nv_fp8_e4m3*)sfb, (float*)out,
        m, n, b_rows, blocks);
}
"""

# With addresses in place of tensors, neither file needs torch's headers, which take most of a minute.
HOST = r"""
#include <pybind11/pybind11.h>
void launch(size_t, size_t, size_t, size_t, size_t, int, int, int, int, int, size_t);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("launch", launch); }
"""

module = load_inline("starter", HOST, CUDA, no_implicit_headers=True)


def product(a: torch.Tensor, sfa: torch.Tensor, b: torch.Tensor, sfb: torch.Tensor) -> torch.Tensor:
    """A @ B.T for each batch, as fp32 [M, N, L]. In memory, every tensor has its batches outermost."""
    (m, blocks, l), n = sfa.shape, len(b)
    out = torch.empty(l, m, n, dtype=torch.float32, device=a.device)
    addresses = [tensor.data_ptr() for tensor in (a, sfa, b, sfb, out)]
    b_rows, stream = sfb.stride(2) // blocks, torch.cuda.current_stream().cuda_stream
    module.launch(*addresses, m, n, l, b_rows, blocks, stream)
    return out.permute(1, 2, 0)
