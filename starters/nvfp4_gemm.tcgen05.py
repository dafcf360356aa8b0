#!POPCORN gpus B200
"""Blackwell's tensor cores: a block makes one 128 x 128 tile of the result, which it sums in tensor memory.

On Hopper this is checked in software, and not timed. To make it fast on a B200, load with tensor maps, and
keep several stages in shared memory so that the loads overlap the MMAs.
"""

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda_fp16.h>
#include <stdint.h>

constexpr int TILE = 128;
// An MMA takes 64 elements along K: 32 bytes of each row, and four scales. A stage holds four MMAs.
constexpr int STEPS = 4, CHUNKS = 2 * STEPS;
// Tensor memory has 128 lanes, one for each row. The sums take 128 columns, and a step's scales 4 + 4.
constexpr uint32_t COLUMNS = 256, SFA_COLUMN = TILE, SFB_COLUMN = SFA_COLUMN + 4 * STEPS;
// The instruction descriptor: A and B are E2M1, then N / 8, then M / 128.
constexpr uint32_t SHAPE = 1 << 7 | 1 << 10 | TILE / 8 << 17 | TILE / 128 << 27;

struct Operand {
    uint4 values[CHUNKS][TILE];  // 16 bytes of every row, then the next 16 of every row
    uint4 scales[STEPS][32];     // as the task's permuted scales have them already
};

__device__ uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Describes a matrix with no swizzle: its start, the distance between chunks along K, and that between
// groups of 8 rows, each in units of 16 bytes. Bit 46 is always set.
__device__ uint64_t describe(const uint4* start) {
    return shared_address(start) / 16 | TILE << 16 | 8ull << 32 | 1ull << 46;
}

// Each thread fetches one row of a stage, and 16 bytes of its scales.
__device__ void load(Operand& to, const uint4* values, const uint4* scales, int tile, int stage,
                     int stages) {
    const uint4* row = values + (size_t(tile * TILE + threadIdx.x) * stages + stage) * CHUNKS;
    for (int chunk = 0; chunk < CHUNKS; ++chunk) to.values[chunk][threadIdx.x] = row[chunk];
    const uint4* stage_scales = scales + size_t(tile * stages + stage) * TILE;
    to.scales[threadIdx.x / 32][threadIdx.x % 32] = stage_scales[threadIdx.x];
}

// Gives all four quarters of the lanes the same 32 rows of scales.
__device__ void copy_scales(uint32_t to, const uint4* scales) {
    asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(to), "l"(describe(scales)));
}

__device__ void mma(uint32_t sums, uint64_t a, uint64_t b, uint32_t sfa, uint32_t sfb, int accumulate) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %6, 0;"
        "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.scale_vec::4X [%0], %1, %2, %3, [%4], [%5], p; }"
        ::"r"(sums), "l"(a), "l"(b), "r"(SHAPE), "r"(sfa), "r"(sfb), "r"(accumulate));
}

__device__ void wait(uint32_t barrier, int phase) {
    for (int over = 0; !over;)
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
            : "=r"(over) : "r"(barrier), "r"(phase) : "memory");
}

// The tensor cores work behind the threads' backs, so a barrier orders their work only with these fences.
__device__ void sync_block() {
    asm volatile("fence.proxy.async; tcgen05.fence::before_thread_sync;" ::: "memory");
    __syncthreads();
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

__global__ void __launch_bounds__(TILE)
product(const uint4* a, const uint4* b, const uint4* sfa, const uint4* sfb, half* c, int stages) {
    __shared__ Operand a_stage, b_stage;
    __shared__ uint64_t mmas_done;
    __shared__ uint32_t allocated;
    const uint32_t barrier = shared_address(&mmas_done);
    const int warp = threadIdx.x / 32;
    // The batches follow one another in memory, so they count as further tiles.
    const int a_tile = blockIdx.z * gridDim.x + blockIdx.x, b_tile = blockIdx.z * gridDim.y + blockIdx.y;

    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier));
    if (warp == 1)  // a whole warp allocates
        asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
                     ::"r"(shared_address(&allocated)), "r"(COLUMNS));
    sync_block();
    const uint32_t sums = allocated;  // an address is lane << 16 | column

    for (int stage = 0; stage < stages; ++stage) {
        load(a_stage, a, sfa, a_tile, stage, stages);
        load(b_stage, b, sfb, b_tile, stage, stages);
        sync_block();
        if (threadIdx.x == 0) {  // one thread issues the work, and it is done in order
            for (int step = 0; step < STEPS; ++step) {
                const uint32_t a_scales = sums + SFA_COLUMN + 4 * step;
                const uint32_t b_scales = sums + SFB_COLUMN + 4 * step;
                copy_scales(a_scales, a_stage.scales[step]);
                copy_scales(b_scales, b_stage.scales[step]);
                mma(sums, describe(a_stage.values[2 * step]), describe(b_stage.values[2 * step]),
                    a_scales, b_scales, stage + step > 0);
            }
            asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                         ::"r"(barrier) : "memory");
        }
        wait(barrier, stage % 2);  // only then may the stage be written again, or the sums be read
    }
    sync_block();

    // A warp reads its own 32 lanes, a thread to a lane.
    half* row = c + (size_t(a_tile * TILE + threadIdx.x) * gridDim.y + blockIdx.y) * TILE;
    for (int column = 0; column < TILE; column += 2) {
        float2 pair;
        asm volatile("tcgen05.ld.sync.aligned.32x32b.x2.b32 {%0, %1}, [%2]; tcgen05.wait::ld.sync.aligned;"
                     : "=f"(pair.x), "=f"(pair.y) : "r"(sums + (32 * warp << 16) + column));
        *reinterpret_cast<half2*>(row + column) = __float22half2_rn(pair);
    }
    sync_block();
    if (warp == 1)
        asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(sums), "r"(COLUMNS));
}

void launch(size_t a, size_t b, size_t sfa, size_t sfb, size_t c, int m, int n, int k, int l, size_t stream) {
    product<<<dim3(m / TILE, n / TILE, l), TILE, 0, (cudaStream_t)stream>>>(
        (uint4*)a, (uint4*)b, (uint4*)sfa, (uint4*)sfb, (half*)c, k / (64 * STEPS));
}
"""

# With addresses in place of tensors, neither file needs torch's headers, which take most of a minute.
HOST = r"""
#include <pybind11/pybind11.h>
void launch(size_t, size_t, size_t, size_t, size_t, int, int, int, int, size_t);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("launch", launch); }
"""

FLAGS = ["-gencode=arch=compute_100a,code=sm_100a"]
module = load_inline("starter", HOST, CUDA, extra_cuda_cflags=FLAGS, no_implicit_headers=True)


def custom_kernel(data: input_t) -> output_t:
    a, b, _, _, sfa_permuted, sfb_permuted, c = data
    (m, n, l), k = c.shape, 2 * a.shape[1]
    addresses = [tensor.data_ptr() for tensor in (a, b, sfa_permuted, sfb_permuted, c)]
    module.launch(*addresses, m, n, k, l, torch.cuda.current_stream().cuda_stream)
    return c
