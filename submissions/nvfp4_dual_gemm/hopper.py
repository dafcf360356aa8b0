#!POPCORN leaderboard nvfp4_dual_gemm
#!POPCORN gpus H100 H200
"""Hopper: the GEMM entry with one panel from each B, so that a thread ends with both sums for its SiLU.

Hopper's tensor cores take fp16, which holds an element times its scale exactly. The product is taken
transposed, so that B, the large operand, goes from global memory to registers, is decoded there, and feeds
`wgmma` with no stop in shared memory. A block is three warpgroups: one decodes 128 rows of A into shared
memory, and two multiply them by two panels of 128 rows of B. Where tiles are too few to fill the GPU, a
cluster of blocks splits K, and adds its sums up through distributed shared memory.
"""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#include <algorithm>

// A step is 128 of K, and one `wgmma` takes a slice of 16. A stage holds a step of A as [16][128 rows][8].
constexpr int THREADS = 384, STAGES = 4, SLICE_BYTES = 128 * 16 * 2, STAGE_BYTES = 8 * SLICE_BYTES;
// The sums take the stages' place at the end. Four floats of padding spread a warp over all the banks.
constexpr int SUMS_STRIDE = 256 + 4, SHARED_BYTES = 128 * SUMS_STRIDE * 4;

struct Panel {
    const uint8_t *elements, *scales;  // the permuted scales
    int rows, k;

    __device__ Panel from(int row) const {
        return {elements + size_t(row) * (k / 2), scales + size_t(row) * (k / 16), rows - row, k};
    }
};

// A thread's share of a step: 32 elements from each of two rows, whose scales lie side by side.
struct Slab {
    uint32_t words[2][4], scales[2];

    // Four elements as fp16, over 128. They are not in the order of K, but A's and B's are in the same.
    // With its three low bits at bit 9 of an fp16, an element is 2^-14 of its value, subnormals and all.
    __device__ uint2 decode(int row, int slice) const {
        const uint16_t pair = scales[row] >> threadIdx.x % 2 * 16;
        const half2 both = __hmul2(__nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3), __float2half2_rn(128));
        const half2 scale = slice < 4 ? __low2half2(both) : __high2half2(both);
        const uint32_t word = words[row][slice / 2];
        const uint32_t signs = slice % 2 ? word : word << 4, sizes = slice % 2 ? word >> 3 : word << 1;
        uint32_t bytes;  // the high nibbles of `signs` and the low ones of `sizes`
        asm("lop3.b32 %0, %1, %2, 0xf0f0f0f0, 0xe4;" : "=r"(bytes) : "r"(signs), "r"(sizes));
        const uint32_t x = bytes << 8 & 0x8e008e00, y = bytes & 0x8e008e00;
        const half2 values[2] = {__hmul2((const half2&)x, scale), __hmul2((const half2&)y, scale)};
        return {(const uint32_t&)values[0], (const uint32_t&)values[1]};
    }
};

// Takes a warpgroup along 64 rows of a panel. A thread has rows r and r + 32, and a quarter of each step.
struct Reader {
    const uint8_t *rows[2], *scales;

    __device__ Reader(Panel panel, int half, int step) {
        const int r = threadIdx.x % 128 / 4, quarter = threadIdx.x % 4;
        for (int i = 0; i < 2; ++i) {
            const int row = min(64 * half + 32 * i + r, panel.rows - 1);
            rows[i] = panel.from(row).elements + 64 * step + 16 * quarter;
        }
        scales = panel.scales + 1024 * step + 512 * (quarter / 2) + 16 * r + 8 * half;
    }

    __device__ Slab next() {
        Slab slab;
        for (int i = 0; i < 2; ++i) {
            uint32_t* w = slab.words[i];
            asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(rows[i]));
            rows[i] += 64;
        }
        const uint2 pairs = __ldg((const uint2*)scales);
        slab.scales[0] = pairs.x, slab.scales[1] = pairs.y;
        scales += 1024;
        return slab;
    }
};

__device__ uint32_t address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

struct Barrier {
    uint64_t state;

    __device__ void init(int threads) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(address(this)), "r"(threads) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(address(this)) : "memory");
    }
    __device__ void wait(int parity) {
        asm volatile("{ .reg .pred p;"
                     "again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                     :: "r"(address(this)), "r"(parity) : "memory");
    }
};

extern __shared__ __align__(128) float shared[];
__shared__ Barrier full[STAGES], empty[STAGES];

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)

__device__ __forceinline__ void wgmma(float (&sums)[64], uint2 upper, uint2 lower, uint32_t slice) {
    // No swizzle: the next 8 of K lie 2048 bytes on, and the next 8 rows 128.
    const uint64_t descriptor = (slice & 0x3ffff) / 16 | 2048 / 16 << 16 | 128ull / 16 << 32;
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
        "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
        "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
        : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "l"(descriptor));
}

__device__ __forceinline__ void produce(Panel a, int first, int steps) {
    Reader readers[2] = {{a, 0, first}, {a, 1, first}};
    Slab next[2] = {readers[0].next(), readers[1].next()};
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
    const uint32_t mine = address(shared) + lane / 8 * 2048 + (8 * warp + lane % 8) * 16;
    for (unsigned step = 0; step < steps; ++step) {
        const Slab slabs[2] = {next[0], next[1]};
        if (step + 1 < steps) next[0] = readers[0].next(), next[1] = readers[1].next();
        empty[step % STAGES].wait(step / STAGES % 2 ^ 1);
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
            const int slice = i / 4 * 2, row = i % 4;
            const uint2 even = slabs[row / 2].decode(row % 2, slice);
            const uint2 odd = slabs[row / 2].decode(row % 2, slice + 1);
            asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                         :: "r"(mine + step % STAGES * STAGE_BYTES + slice * SLICE_BYTES + row * 32 * 16),
                            "r"(even.x), "r"(even.y), "r"(odd.x), "r"(odd.y) : "memory");
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        full[step % STAGES].arrive();
    }
}

// Leaves the block's sums in shared memory, as [row of A][row of the two panels].
__device__ __forceinline__ void consume(Panel left, Panel right, int half, int first, int steps) {
    Reader readers[2] = {{left, half, first}, {right, half, first}};
    Slab next[2] = {readers[0].next(), readers[1].next()};
    float sums[2][64] = {};
    for (unsigned step = 0; step < steps; ++step) {
        const Slab slabs[2] = {next[0], next[1]};
        if (step + 1 < steps) next[0] = readers[0].next(), next[1] = readers[1].next();
        full[step % STAGES].wait(step / STAGES % 2);
        // One warpgroup decodes two slices while the tensor cores work on the other's.
        #pragma unroll
        for (int slice = 0; slice < 8; slice += 2) {
            uint2 decoded[8];
            #pragma unroll
            for (int i = 0; i < 8; ++i) decoded[i] = slabs[i / 2 % 2].decode(i % 2, slice + i / 4);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
            #pragma unroll
            for (int i = 0; i < 4; ++i)
                wgmma(sums[i % 2], decoded[2 * i], decoded[2 * i + 1],
                      address(shared) + step % STAGES * STAGE_BYTES + (slice + i / 2) * SLICE_BYTES);
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
        }
        empty[step % STAGES].arrive();
    }
    asm volatile("bar.sync 1, 256;" ::: "memory");  // both have finished with the stages
    float* const mine = shared + threadIdx.x % 4 * 2 * SUMS_STRIDE + 64 * half + threadIdx.x % 128 / 4;
    #pragma unroll
    for (int i = 0; i < 128; ++i) {
        asm volatile("" : "+f"(sums[i / 64][i % 64]));  // or it could be read ahead of the wait
        mine[(i % 64 / 4 * 8 + i % 2) * SUMS_STRIDE + i / 64 * 128 + i / 2 % 2 * 32] = sums[i / 64][i % 64];
    }
}

// Each warp adds up four rows at a time from the whole cluster. `store` gets four columns of either panel.
template <class Store>
__device__ __forceinline__ void reduce(int rows, Store store) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    const int column = threadIdx.x % 32 * 4, splits = gridDim.x;
    #pragma unroll 1
    for (int row = 4 * (blockIdx.x + splits * (threadIdx.x / 32)); row < rows; row += 32 * splits) {
        float totals[4][2][4] = {};
        #pragma unroll 1
        for (int rank = blockIdx.x; rank < blockIdx.x + splits; ++rank) {  // each begins at another block
            const float* theirs = (const float*)__cluster_map_shared_rank(
                shared + row * SUMS_STRIDE + column, rank < splits ? rank : rank - splits);
            #pragma unroll
            for (int i = 0; i < 8; ++i) {
                const float4 part = *(const float4*)(theirs + i / 2 * SUMS_STRIDE + i % 2 * 128);
                for (int j = 0; j < 4; ++j) totals[i / 2][i % 2][j] += 128 * 128 * (&part.x)[j];
            }
        }
        #pragma unroll
        for (int i = 0; i < 4; ++i)
            if (row + i < rows) store(row + i, column, totals[i][0], totals[i][1]);
    }
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");  // others still read
}

template <class Store>
__device__ __forceinline__ void multiply(Panel a, Panel left, Panel right, Store store) {
    const int all = a.k / 128, first = all * blockIdx.x / gridDim.x;
    const int steps = all * (blockIdx.x + 1) / gridDim.x - first;
    if (threadIdx.x == 0)
        for (int stage = 0; stage < STAGES; ++stage) full[stage].init(128), empty[stage].init(256);
    __syncthreads();
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);  // tells the compiler that it is uniform
    if (warpgroup == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
        produce(a, first, steps);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
        consume(left, right, warpgroup, first, steps);
        reduce(min(a.rows, 128), store);
    }
}

__device__ void store_four(half* to, const float* x) {
    const half2 pairs[2] = {__floats2half2_rn(x[0], x[1]), __floats2half2_rn(x[2], x[3])};
    *(uint2*)to = {(const uint32_t&)pairs[0], (const uint32_t&)pairs[1]};
}

// Splits K as many ways as finish soonest. Starting a block costs about three steps, and a split two more.
template <class... Arguments>
int launch_tiles(void (*kernel)(Arguments...), int tiles, int k, cudaStream_t stream, Arguments... values) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cudaLaunchConfig_t config = {{}, THREADS, SHARED_BYTES, stream, &cluster, 1};
    const auto split = [&](unsigned ways) {
        cluster.val.clusterDim = {ways, 1, 1};
        config.gridDim = dim3(ways, tiles);
    };
    static int at_once[9];
    int best = 1, least = INT32_MAX;
    for (int ways = 1; ways <= std::min(8, k / 128); ++ways) {
        split(ways);
        if (!at_once[ways]) cudaOccupancyMaxActiveClusters(at_once + ways, kernel, &config);
        const int waves = at_once[ways] ? (tiles + at_once[ways] - 1) / at_once[ways] : 1 << 16;
        const int cost = waves * ((k / 128 + ways - 1) / ways + (ways > 1 ? 5 : 3));
        if (cost < least) best = ways, least = cost;
    }
    split(best);
    return cudaLaunchKernelEx(&config, kernel, values...);
}

__global__ void __launch_bounds__(THREADS, 1) dual_gemm(Panel a, Panel b1, Panel b2, half* c) {
    const int tiles_down = a.rows / 128;
    const int m0 = blockIdx.y % tiles_down * 128, n0 = blockIdx.y / tiles_down * 128;
    multiply(a.from(m0), b1.from(n0), b2.from(n0), [=](int row, int column, float* gate, float* value) {
        for (int j = 0; j < 4; ++j) value[j] *= __fdividef(gate[j], 1 + __expf(-gate[j]));
        store_four(c + size_t(m0 + row) * b1.rows + n0 + column, value);
    });
}

extern "C" int launch(uint8_t* a, uint8_t* b1, uint8_t* b2, uint8_t* sfa, uint8_t* sfb1, uint8_t* sfb2,
                      half* c, cudaStream_t stream, int m, int n, int k) {
    return launch_tiles(dual_gemm, m / 128 * (n / 128), k, stream,
                        Panel{a, sfa, m, k}, Panel{b1, sfb1, n, k}, Panel{b2, sfb2, n, k}, c);
}
"""

# A plain library keeps torch's headers, and most of the compile time, out of the build.
FLAGS = ["-O3", "-gencode=arch=compute_90a,code=sm_90a"]
library = ctypes.CDLL(
    load_inline(
        "dual_gemm", "", CUDA, extra_cuda_cflags=FLAGS, is_python_module=False, no_implicit_headers=True
    )
)


def custom_kernel(data: input_t) -> output_t:
    a, b1, b2, _, _, _, sfa, sfb1, sfb2, c = data
    pointers = [tensor.data_ptr() for tensor in (a, b1, b2, sfa, sfb1, sfb2, c)]
    pointers.append(torch.cuda.current_stream().cuda_stream)
    if error := library.launch(*map(ctypes.c_void_p, pointers), len(a), len(b1), 2 * a.shape[1]):
        raise torch.cuda.CudaError(error)
    return c
