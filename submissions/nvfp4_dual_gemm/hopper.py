#!POPCORN leaderboard nvfp4_dual_gemm
#!POPCORN gpus H100 H200
"""Hopper: the GEMM entry with a row of each B for a thread, which so ends with both sums for its SiLU."""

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
constexpr int THREADS = 512, STAGES = 3, SLICE_BYTES = 128 * 16 * 2, STAGE_BYTES = 8 * SLICE_BYTES;

// A block is TEAMS teams and a cluster is SPLITS blocks. Each team takes a part of K for one and the same
// tile, in which WIDE of its warpgroups multiply. Any other only helps to decode A.
template <int wide, int teams, int splits>
struct Plan {
    static constexpr int WIDE = wide, TEAMS = teams, SPLITS = splits, TEAM_THREADS = THREADS / teams;
    // A thread has 16 fours of sums. Its team finishes FOURS of them, dealt out among the blocks.
    static constexpr int FOURS = 16 / teams, OWNED = (FOURS + splits - 1) / splits;
    static constexpr int FOUR_BYTES = 128 * wide * teams * 16;
    static constexpr int INBOX_BYTES = (splits - 1) * OWNED * FOUR_BYTES;
    // Where other blocks deliver their sums: after the place where two teams swap theirs.
    static constexpr int INBOX = teams == 1 ? 0 : FOURS * FOUR_BYTES;
    static constexpr int SHARED_BYTES = std::max(teams * STAGES * STAGE_BYTES, INBOX + INBOX_BYTES);
};

struct Matrix {
    const uint8_t *elements, *scales;  // the permuted scales
    int rows, k;
};

// 32 elements of one row, and their two scales. Four neighbouring threads hold a step between them.
struct Piece {
    uint32_t words[4];
    half2 scales;

    // Four elements, at 2^-14 of their value: that is what fp16 makes of their three low bits at bit 9,
    // subnormals and all. They are not in the order of K, but A's and B's are in the same.
    __device__ uint2 decode(int slice) const {
        const uint32_t word = words[slice / 2];
        uint32_t bytes;  // each with a sign at bit 7 and three bits at bit 1
        if (slice % 2)  // the high nibbles of one, and the low nibbles of the other
            asm("lop3.b32 %0, %1, %2, 0xf0f0f0f0, 0xe4;" : "=r"(bytes) : "r"(word), "r"(word >> 3));
        // Two copies of each nibble. The sum takes off the bit where they overlap; where there is none, it
        // borrows from bits that are dropped, or turns 0 into -0.
        else bytes = (word & 0x0f0f0f0f) * 0x12 + 0xf0f0f0f0;
        const half2 scale = slice < 4 ? __low2half2(scales) : __high2half2(scales);
        const uint32_t x = bytes << 8 & 0x8e008e00, y = bytes & 0x8e008e00;
        const half2 values[2] = {__hmul2((const half2&)x, scale), __hmul2((const half2&)y, scale)};
        return {(const uint32_t&)values[0], (const uint32_t&)values[1]};
    }
};

// A piece on its way from global memory.
struct Load {
    uint32_t words[4];
    uint16_t scales;

    // To wait for one load is to wait for all. Adding a zero that the compiler cannot see keeps this copy,
    // and so that wait, ahead of the next loads.
    __device__ Piece take(uint32_t zero) const {
        const half2 both = __nv_cvt_fp8x2_to_halfraw2(scales, __NV_E4M3);
        return {{words[0] + zero, words[1] + zero, words[2] + zero, words[3] + zero}, both};
    }
};

// A thread's way along one row. Readers that differ only in their pointers share the offsets' registers.
struct Reader {
    const uint8_t *elements, *scales;
    uint32_t element, scale;

    __device__ Reader(const Matrix& matrix, uint32_t row) : elements(matrix.elements), scales(matrix.scales) {
        const uint32_t quarter = threadIdx.x % 4, k = matrix.k;
        element = row * (k / 2) + 16 * quarter;
        scale = row / 128 * 8 * k + row % 32 * 16 + row % 128 / 32 * 4 + quarter / 2 * 512 + quarter % 2 * 2;
    }

    // The scales' layout allows one row down from an even row, and 32 down from a row whose bit 5 is clear.
    __device__ Reader below(int rows, uint32_t k) const {
        Reader other = *this;
        other.elements += rows * (k / 2), other.scales += rows % 32 * 16 + rows / 32 * 4;
        return other;
    }

    __device__ Load load(uint32_t step) const {
        Load it;
        asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(it.words[0]), "=r"(it.words[1]), "=r"(it.words[2]), "=r"(it.words[3])
                     : "l"(elements + (element + 64 * step)) : "memory");
        asm volatile("ld.global.u16 %0, [%1];"
                     : "=h"(it.scales) : "l"(scales + (scale + 1024 * step)) : "memory");
        return it;
    }
};

__device__ uint32_t address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The same place in the shared memory of another block of the cluster.
__device__ uint32_t in_block(int rank, const void* pointer) {
    uint32_t there;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(address(pointer)), "r"(rank));
    return there;
}

struct Barrier {
    uint64_t state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(address(this)) : "memory");
    }
    __device__ void expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :: "r"(address(this)), "r"(bytes) : "memory");
    }
    __device__ void wait(int parity) {
        asm volatile("{ .reg .pred p;"
                     "again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                     :: "r"(address(this)), "r"(parity) : "memory");
    }
};

extern __shared__ __align__(128) char shared[];
__shared__ Barrier decoded[2], delivered;

#define FOUR(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define SIXTEEN(i) FOUR(i), FOUR(i + 1), FOUR(i + 2), FOUR(i + 3)

// `slice` is an address in shared memory, in units of 16 bytes.
__device__ __forceinline__ void wgmma(float4 (&sums)[16], uint2 upper, uint2 lower, uint32_t slice) {
    // No swizzle: the next 8 of K lie 2048 bytes on, and the next 8 rows 128.
    const uint64_t descriptor = uint64_t(128 / 16) << 32 | slice + (2048 / 16 << 16);
    asm volatile(
        "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
        "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
        "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;"
        : SIXTEEN(0), SIXTEEN(4), SIXTEEN(8), SIXTEEN(12)
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "l"(descriptor) : "memory");
}

// A thread's place in its block.
template <class P>
struct Place {
    unsigned warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);  // tells the compiler that it is uniform
    int team = P::TEAMS == 1 ? 0 : warpgroup / 2;
    bool multiplies = P::WIDE * P::TEAMS == 4 || warpgroup < P::WIDE;
    int pair = threadIdx.x % P::TEAM_THREADS / 4;  // which of the tile's pairs of rows of B is its own
};

template <class P>
__device__ __forceinline__ void set_up_barriers() {
    if (threadIdx.x == 0) {
        for (int team = 0; team < P::TEAMS; ++team) decoded[team].init(P::TEAM_THREADS);
        if (P::SPLITS > 1) {
            delivered.init(1);
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
    }
    asm volatile("bar.sync 0;" ::: "memory");
}

// Sums the team's part of K. During each step, the team also decodes the next step of A.
// With three stages, whoever finds one step decoded knows that the stage after it is no longer read.
template <class P, bool MULTIPLIES>
__device__ __forceinline__ void accumulate(float4 (&sums)[16], const Matrix& a, int m0, Reader upper,
                                           Reader lower, int team) {
    constexpr int TEAMS = P::TEAMS, PARTS = TEAMS * P::SPLITS;
    const uint32_t all = uint32_t(a.k) / 128, part = (P::SPLITS > 1 ? blockIdx.x : 0) * TEAMS + team;
    const uint32_t first = all * part / PARTS, last = all * (part + 1) / PARTS - 1;
    // A thread decodes one row of A or, where there are two teams, rows r and r + 32. The second team has
    // the halves of A swapped, so that each team finishes its own first half.
    const uint32_t thread = threadIdx.x % P::TEAM_THREADS, lane = thread % 32;
    const uint32_t warp_row = thread / 128 * 32 * TEAMS + thread % 128 / 32 * 8;
    const Reader reader(a, min(m0 + (warp_row ^ 64 * team) + lane / 4, a.rows - 1));
    const Reader readers[2] = {reader, reader.below(32, a.k)};
    const uint32_t stages = address(shared) + team * STAGES * STAGE_BYTES;
    const uint32_t mine = stages + lane / 8 * 2048 + (warp_row + lane % 8) * 16;

    // What a step needs: its own B, and the next step's A.
    struct Loads { Load a[TEAMS], b[2]; };
    const auto load = [&](uint32_t step) {
        Loads loads;
        if (MULTIPLIES) loads.b[0] = upper.load(min(step, last)), loads.b[1] = lower.load(min(step, last));
        for (int i = 0; i < TEAMS; ++i) loads.a[i] = readers[i].load(min(step + 1, last));
        return loads;
    };
    // Decodes one word of the thread's pieces of A into a stage.
    const auto share = [&](const Piece* pieces, int word, uint32_t stage) {
        const uint2 even = pieces[word % TEAMS].decode(word / TEAMS * 2);
        const uint2 odd = pieces[word % TEAMS].decode(word / TEAMS * 2 + 1);
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :: "r"(mine + stage + word / TEAMS * 2 * SLICE_BYTES + word % TEAMS * 32 * 16),
                        "r"(even.x), "r"(even.y), "r"(odd.x), "r"(odd.y) : "memory");
    };
    const auto publish = [&] {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        decoded[team].arrive();
    };

    Load opening[TEAMS];
    for (int i = 0; i < TEAMS; ++i) opening[i] = readers[i].load(first);
    Loads next = load(first);
    set_up_barriers<P>();
    Piece of_a[TEAMS], of_b[2];
    for (int i = 0; i < TEAMS; ++i) of_a[i] = opening[i].take(0);
    #pragma unroll
    for (int word = 0; word < 4 * TEAMS; ++word) share(of_a, word, 0);
    publish();

    uint32_t stage = 0, step = first;
    #pragma unroll 1
    do {
        const uint32_t zero = step >> 31;
        for (int i = 0; i < TEAMS; ++i) of_a[i] = next.a[i].take(zero);
        if (MULTIPLIES) of_b[0] = next.b[0].take(zero), of_b[1] = next.b[1].take(zero);
        next = load(step + 1);
        const uint32_t following = stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
        decoded[team].wait((step - first) % 2);  // the compiler moves no load past this
        #pragma unroll
        for (int slice = 0; slice < 8; ++slice) {
            if (MULTIPLIES)
                wgmma(sums, of_b[0].decode(slice), of_b[1].decode(slice),
                      (stages + stage) % 0x40000 / 16 + slice * SLICE_BYTES / 16);
            // Spread over the slices, so that the tensor cores are never long without work.
            #pragma unroll
            for (int word = 0; word < 4 * TEAMS; ++word)
                if (word * 6 / (4 * TEAMS) == slice) share(of_a, word, following);
            if (slice == 6) publish();
            if (MULTIPLIES) asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
        }
        if (MULTIPLIES) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        stage = following;
    } while (++step <= last);
    #pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : FOUR(i));  // or they could be read ahead of the wait
}

__device__ void operator+=(float4& sum, float4 x) { sum.x += x.x, sum.y += x.y, sum.z += x.z, sum.w += x.w; }

// Multiplies 128 rows of A by two rows of B for each thread, and calls store(row of A, upper, lower).
template <class P, class Store>
__device__ __forceinline__ void multiply(Place<P> place, const Matrix& a, int m0, Reader upper, Reader lower,
                                         Store store) {
    constexpr int SPLITS = P::SPLITS, FOUR_BYTES = P::FOUR_BYTES;
    const int rank = SPLITS > 1 ? blockIdx.x : 0;
    float4 sums[16] = {};
    if (place.multiplies) accumulate<P, true>(sums, a, m0, upper, lower, place.team);
    else accumulate<P, false>(sums, a, m0, upper, lower, place.team);

    if constexpr (SPLITS > 1) {
        const int owned = (P::FOURS - rank + SPLITS - 1) / SPLITS;
        if (threadIdx.x == 0) delivered.expect((SPLITS - 1) * owned * FOUR_BYTES);
        // The inbox takes the stages' place, so no block sends until every block has finished with them.
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }
    if constexpr (P::TEAMS == 2) {  // each gives the other its second half
        float4* const swap = (float4*)shared;
        __syncthreads();
        #pragma unroll
        for (int i = 0; i < 8; ++i) swap[THREADS * i + (threadIdx.x ^ 256)] = sums[8 + i];
        __syncthreads();
        #pragma unroll
        for (int i = 0; i < 8; ++i) sums[i] += swap[THREADS * i + threadIdx.x];
    }
    if (SPLITS > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
    if (!place.multiplies) return;

    const char* const inbox = shared + P::INBOX + 16 * threadIdx.x;
    if constexpr (SPLITS > 1) {
        #pragma unroll
        for (int i = 0; i < P::FOURS; ++i) {
            const int owner = i % SPLITS;
            const uint32_t slots = in_block(owner, inbox + (rank - (rank > owner)) * FOUR_BYTES);
            asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, %1; @p st.async.shared::cluster"
                         ".mbarrier::complete_tx::bytes.v4.f32 [%2], {%3, %4, %5, %6}, [%7]; }"
                         :: "r"(owner), "r"(rank), "r"(slots + i / SPLITS * (SPLITS - 1) * FOUR_BYTES),
                            "f"(sums[i].x), "f"(sums[i].y), "f"(sums[i].z), "f"(sums[i].w),
                            "r"(in_block(owner, &delivered)) : "memory");
        }
        delivered.wait(0);
    }
    // Each element was decoded at 2^-14 of its value.
    #pragma unroll
    for (int owned = 0; owned < P::OWNED; ++owned) {
        const int i = owned * SPLITS + rank;
        if (P::FOURS % SPLITS && i >= P::FOURS) break;
        float4 sum = sums[owned * SPLITS];
        #pragma unroll
        for (int other = 1; other < SPLITS; ++other)  // registers cannot be indexed at run time
            if (rank == other) sum = sums[min(owned * SPLITS + other, 15)];
        #pragma unroll
        for (int other = 0; other < SPLITS - 1; ++other)
            sum += *(const float4*)(inbox + (owned * (SPLITS - 1) + other) * FOUR_BYTES);
        const int row = m0 + 64 * place.team + 8 * i + threadIdx.x % 4 * 2;
        store(row, sum.x * 0x1p28f, sum.z * 0x1p28f);
        store(row + 1, sum.y * 0x1p28f, sum.w * 0x1p28f);
    }
}

// One plan's kernel, and what it would take to run it.
struct Candidate {
    const void* kernel;
    int wide, teams, splits, shared_bytes;
    int at_once = 0;  // clusters

    template <class P, class Kernel>
    Candidate(P, Kernel* kernel)
        : kernel((const void*)kernel), wide(P::WIDE), teams(P::TEAMS), splits(P::SPLITS),
          shared_bytes(P::SHARED_BYTES) {}

    // Clock cycles on an H100: for each step, for starting a block, and for sending sums to other blocks.
    int64_t cost(dim3 tiles, int steps) {
        if (steps < teams * splits) return INT64_MAX;
        if (!at_once) {
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
            const cudaLaunchConfig_t config = configure(tiles, 0);
            cudaOccupancyMaxActiveClusters(&at_once, kernel, &config);
        }
        if (!at_once) return INT64_MAX;
        const int64_t step = teams == 2 ? 2950 : wide == 4 ? 2500 : 2050;
        const int block = (steps - 1) / (teams * splits) + 1, sending = 1800 * wide * (splits - 1) / splits;
        return ((tiles.x * tiles.y - 1) / at_once + 1) * (block * step + 3500 + sending);
    }

    int launch(dim3 tiles, cudaStream_t stream, void* problem) {
        const cudaLaunchConfig_t config = configure(tiles, stream);
        return cudaLaunchKernelExC(&config, kernel, &problem);
    }

  private:
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};

    cudaLaunchConfig_t configure(dim3 tiles, cudaStream_t stream) {
        cluster.val.clusterDim = {unsigned(splits), 1, 1};
        return {dim3(splits, tiles.x, tiles.y), THREADS, size_t(shared_bytes), stream, &cluster, 1};
    }
};

// Runs the plan that should finish soonest. problem.tiles(wide) counts its tiles, down and across.
template <class Problem, int COUNT>
int launch_best(Candidate (&candidates)[COUNT], Problem problem, int k, cudaStream_t stream) {
    const auto cost = [&](Candidate& it) { return it.cost(problem.tiles(it.wide), k / 128); };
    Candidate* best = candidates;
    for (Candidate& it : candidates)
        if (cost(it) < cost(*best)) best = &it;
    return best->launch(problem.tiles(best->wide), stream, &problem);
}

struct Dual {
    Matrix a, b1, b2;
    half* c;

    dim3 tiles(int wide) const { return dim3(a.rows / 128, (b1.rows - 1) / (32 * wide) + 1); }
};

template <class P>
__global__ void __launch_bounds__(THREADS, 1) dual_gemm(const Dual it) {
    const Place<P> place;
    const int m0 = blockIdx.y * 128, n = blockIdx.z * 32 * P::WIDE + place.pair, columns = it.b1.rows;
    Reader gates(it.b1, min(n, columns - 1)), values = gates;
    values.elements = it.b2.elements, values.scales = it.b2.scales;
    multiply(place, it.a, m0, gates, values, [&](int m, float gate, float value) {
        const half result = __float2half(value * gate / (1 + __expf(-gate)));
        if (n < columns) it.c[uint32_t(m * columns + n)] = result;
    });
}

template <int... N> Candidate plan() { return {Plan<N...>(), dual_gemm<Plan<N...>>}; }
static Candidate candidates[] = {plan<4, 1, 1>(), plan<4, 1, 2>(), plan<3, 1, 1>(), plan<3, 1, 2>()};

extern "C" int launch(uint8_t* a, uint8_t* b1, uint8_t* b2, uint8_t* sfa, uint8_t* sfb1, uint8_t* sfb2,
                      half* c, cudaStream_t stream, int m, int n, int k) {
    return launch_best(candidates, Dual{{a, sfa, m, k}, {b1, sfb1, n, k}, {b2, sfb2, n, k}, c}, k, stream);
}
"""

# A plain library keeps torch's headers, and most of the compile time, out of the build.
FLAGS = ["-O3", "--use_fast_math", "-gencode=arch=compute_90a,code=sm_90a"]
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
