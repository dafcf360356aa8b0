#!POPCORN leaderboard nvfp4_gemm
#!POPCORN gpus H100 H200
"""Hopper: `wgmma` on operands that are decoded to fp16, which holds an element times its scale exactly.

Decoding competes with the tensor cores, so each element is decoded as seldom as can be. A first kernel
decodes A, the small operand, once for all blocks. The product is then taken transposed: each thread decodes
two rows of B into registers, which feed `wgmma` directly. Where tiles are too few to fill the GPU, K is split
among the blocks of a cluster, which send each other their sums. The host chooses among such plans by how many
blocks the card runs at once. Offsets are 32 bits, so no tensor may reach 4 GiB.
"""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

CUDA = r"""
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#include <algorithm>

// A step is 128 of K, and one `wgmma` takes a slice of 16. A decoded step of A is [rows / 8][16][8 rows][8].
constexpr int EIGHT_ROWS_BYTES = 8 * 128 * 2, A_BYTES = 16 * EIGHT_ROWS_BYTES;
constexpr int STAGES = 4;  // shared memory is a ring of them, each with one step
constexpr int MOST_SHARED_BYTES = 226 * 1024;

// WIDE warpgroups multiply. SPLITS blocks, which are a cluster, each take a part of K for the same tile.
template <int wide, int splits>
struct Plan {
    static constexpr int WIDE = wide, SPLITS = splits;
    static constexpr int THREADS = 128 * wide + 32;  // one more warp loads
    // After A, a stage has a strip of B, and the scales of each 128 rows that it touches.
    static constexpr int STRIP = 64 * wide, SCALE_BLOCKS = 128 % STRIP ? 2 : 1;
    static constexpr int SCALES_AT = A_BYTES + 64 * STRIP, STAGE_BYTES = SCALES_AT + 1024 * SCALE_BLOCKS;
    static constexpr int RING_BYTES = STAGES * STAGE_BYTES;
    // Other blocks send their sums to an inbox. It follows the ring if it fits, or else takes its place.
    static constexpr int INBOX_BYTES = (splits - 1) * (15 / splits + 1) * 128 * wide * 16;
    static constexpr bool INBOX_FITS = splits > 1 && RING_BYTES + INBOX_BYTES <= MOST_SHARED_BYTES;
    static constexpr int SHARED_BYTES = RING_BYTES + (INBOX_FITS ? INBOX_BYTES : 0);
};

struct Matrix {
    const uint8_t *elements, *scales;  // the permuted scales
    uint32_t rows, k;
};

// The rows of A that one tile has, and where `decode_a` puts them.
struct Band {
    Matrix a;
    char* decoded;
    uint32_t first_row;
    static constexpr uint32_t rows = 128;
};

// The rows of B that one tile has.
struct Strip {
    const CUtensorMap* map;
    Matrix b;
    uint32_t first_row;
};

struct Tile {
    Band band;
    Strip strip;
    half* c;

    // Which steps this block takes.
    template <class P> __device__ uint32_t first_step() const { return edge(blockIdx.x, P::SPLITS); }
    template <class P> __device__ uint32_t end_step() const { return edge(blockIdx.x + 1, P::SPLITS); }
    __device__ uint32_t edge(uint32_t part, uint32_t parts) const { return band.a.k / 128 * part / parts; }
};

// 32 elements of one row, and their two scales. Four neighbouring threads hold a step between them.
struct Piece {
    uint4 words;
    uint16_t scales;

    // Where this thread's scales are, among the 1024 bytes of a step of 128 rows.
    __device__ static uint32_t scales_at(uint32_t row) {
        const uint32_t quarter = threadIdx.x % 4;
        return row % 32 * 16 + row % 128 / 32 * 4 + quarter / 2 * 512 + quarter % 2 * 2;
    }

    __device__ static Piece load(const Matrix& from, uint32_t row, uint32_t step) {
        const uint8_t* const elements = from.elements + (row * (from.k / 2) + 64 * step);
        const uint8_t* const scales = from.scales + (row / 128 * 8 * from.k + 1024 * step + scales_at(row));
        return {__ldg((const uint4*)elements + threadIdx.x % 4), __ldg((const uint16_t*)scales)};
    }

    // Four elements, at 2^-14 of their value: that is what fp16 makes of their three low bits at bit 9,
    // subnormals and all. They are not in the order of K, but A's and B's are in the same.
    __device__ uint2 decode(int slice) const {
        const uint32_t word = (&words.x)[slice / 2];
        uint32_t bytes;  // each with a sign at bit 7 and three bits at bit 1
        if (slice % 2) {
            // Each byte's high element: its sign is in place in `word`, and its other bits in `word >> 3`.
            asm("lop3.b32 %0, %1, %2, 0xf0f0f0f0, 0xe4;" : "=r"(bytes) : "r"(word), "r"(word >> 3));
        } else {
            // Each byte's low element: the product has a copy at bit 4, for the sign, and one at bit 1.
            // The two overlap at bit 4, where a carry could reach the sign, so 0x10 is taken off each byte.
            // A zero then borrows, which only makes it -0 and changes bits that are dropped.
            bytes = (word & 0x0f0f0f0f) * 0x12 + 0xf0f0f0f0;
        }
        const half2 both = __nv_cvt_fp8x2_to_halfraw2(scales, __NV_E4M3);
        const half2 scale = slice < 4 ? __low2half2(both) : __high2half2(both);
        const uint32_t x = bytes << 8 & 0x8e008e00, y = bytes & 0x8e008e00;
        const half2 values[2] = {__hmul2((const half2&)x, scale), __hmul2((const half2&)y, scale)};
        return {(const uint32_t&)values[0], (const uint32_t&)values[1]};
    }
};

__device__ uint32_t address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

struct Barrier {
    uint64_t state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive_if(bool wanted) {
        asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }"
                     :: "r"(address(this)), "r"(int(wanted)) : "memory");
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
    // The copy engine counts the bytes of these two off against those expected.
    __device__ void copy(void* to, const void* from, int bytes) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     :: "r"(address(to)), "l"(from), "r"(bytes), "r"(address(this)) : "memory");
    }
    __device__ void copy_box(void* to, const CUtensorMap* from, int x, int y) {
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     :: "r"(address(to)), "l"(from), "r"(x), "r"(y), "r"(address(this)) : "memory");
    }
};

extern __shared__ __align__(128) char shared[];
__shared__ Barrier full[STAGES], empty[STAGES], delivered;

template <class P>
__device__ __forceinline__ void load_strip(const Strip& strip, uint32_t step, Barrier& loaded, char* elements,
                                           char* scales) {
    loaded.copy_box(elements, strip.map, 64 * step, strip.first_row);
    for (int i = 0; i < P::SCALE_BLOCKS; ++i) {
        const uint32_t block = min(strip.first_row + 128 * i, strip.b.rows - 1) / 128;
        loaded.copy(scales + 1024 * i, strip.b.scales + (block * 8 * strip.b.k + 1024 * step), 1024);
    }
}

// One thread has the copy engine load a tile's steps. `turn` counts the block's steps, over all its tiles.
template <class P>
__device__ __forceinline__ void load(const Tile& tile, uint32_t& turn) {
    const int a_bytes = tile.band.rows * 256;
    for (uint32_t step = tile.first_step<P>(), end = tile.end_step<P>(); step < end; ++step, ++turn) {
        char* const stage = shared + turn % STAGES * P::STAGE_BYTES;
        Barrier& loaded = full[turn % STAGES];
        empty[turn % STAGES].wait(~turn / STAGES % 2);
        loaded.expect(P::STAGE_BYTES - A_BYTES + a_bytes);
        load_strip<P>(tile.strip, step, loaded, stage + A_BYTES, stage + P::SCALES_AT);
        cudaGridDependencySynchronize();  // waits for `decode_a`
        loaded.copy(stage, tile.band.decoded + step * a_bytes, a_bytes);
    }
}

#define FOUR(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define SIXTEEN(i) FOUR(i), FOUR(i + 1), FOUR(i + 2), FOUR(i + 3)

// `slice` is an address in shared memory, in units of 16 bytes.
__device__ __forceinline__ void wgmma(float4 (&sums)[16], uint2 upper, uint2 lower, uint32_t slice) {
    // No swizzle: the next 8 of K lie 128 bytes on.
    const uint64_t descriptor = uint64_t(EIGHT_ROWS_BYTES / 16) << 32 | slice + (128 / 16 << 16);
    asm volatile(
        "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
        "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
        "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;"
        : SIXTEEN(0), SIXTEEN(4), SIXTEEN(8), SIXTEEN(12)
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "l"(descriptor) : "memory");
}

// Where in a stage a thread finds one of its two rows of B.
struct Row {
    uint32_t elements, scales;

    template <class P>
    __device__ static Row of(const Tile& tile, uint32_t row_in_strip) {
        const uint32_t row = tile.strip.first_row % 128 + row_in_strip;
        return {A_BYTES + 64 * row_in_strip + threadIdx.x % 4 * 16,
                P::SCALES_AT + 1024 * (row / 128) + Piece::scales_at(row)};
    }

    __device__ Piece read(const char* stage) const {
        return {*(const uint4*)(stage + elements), *(const uint16_t*)(stage + scales)};
    }
};

// The tensor cores work on one slice while the thread decodes the next. So a stage is free only once the
// next step's first slice is under way.
template <class P>
__device__ __forceinline__ void accumulate(float4 (&sums)[16], Row upper_row, Row lower_row, uint32_t steps,
                                           uint32_t& turn) {
    const uint32_t first = turn;
    #pragma unroll 1
    do {
        const char* const stage = shared + turn % STAGES * P::STAGE_BYTES;
        full[turn % STAGES].wait(turn / STAGES % 2);
        const Piece upper = upper_row.read(stage), lower = lower_row.read(stage);
        #pragma unroll
        for (int slice = 0; slice < 8; ++slice) {
            wgmma(sums, upper.decode(slice), lower.decode(slice), address(stage) % 0x40000 / 16 + 16 * slice);
            asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
            if (slice == 0) empty[(turn - 1) % STAGES].arrive_if(turn != first);
        }
    } while (++turn != first + steps);
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    empty[(turn - 1) % STAGES].arrive_if(true);
    #pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : FOUR(i));  // or they could be read ahead of the wait
}

// The same place in the shared memory of another block of the cluster.
__device__ uint32_t in_block(int rank, const void* pointer) {
    uint32_t there;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(address(pointer)), "r"(rank));
    return there;
}

__device__ void wait_for_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

__device__ void operator+=(float4& sum, float4 x) { sum.x += x.x, sum.y += x.y, sum.z += x.z, sum.w += x.w; }

// A thread's 16 fours of sums are dealt out among the cluster's blocks. This sends the others theirs, and
// calls finish(i, total) for the block's own.
template <class P, class Finish>
__device__ __forceinline__ void add_up(const float4 (&sums)[16], Finish finish) {
    constexpr int SPLITS = P::SPLITS, OTHERS = SPLITS - 1, FOUR_BYTES = 128 * P::WIDE * 16;
    const int rank = SPLITS > 1 ? blockIdx.x : 0, owned = (16 - rank + OTHERS) / SPLITS;
    const char* const inbox = shared + (P::INBOX_FITS ? P::RING_BYTES : 0) + 16 * threadIdx.x;
    if constexpr (SPLITS > 1) {
        if (threadIdx.x == 0) delivered.expect(OTHERS * owned * FOUR_BYTES);
        if (!P::INBOX_FITS) wait_for_cluster();  // until every block has finished with its ring
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
            const int owner = i % SPLITS;
            const uint32_t slots = in_block(owner, inbox + (rank - (rank > owner)) * FOUR_BYTES);
            asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, %1; @p st.async.shared::cluster"
                         ".mbarrier::complete_tx::bytes.v4.f32 [%2], {%3, %4, %5, %6}, [%7]; }"
                         :: "r"(owner), "r"(rank), "r"(slots + i / SPLITS * OTHERS * FOUR_BYTES),
                            "f"(sums[i].x), "f"(sums[i].y), "f"(sums[i].z), "f"(sums[i].w),
                            "r"(in_block(owner, &delivered)) : "memory");
        }
        delivered.wait(0);
    }
    #pragma unroll
    for (int i = 0; i < 16; i += SPLITS) {
        if (i + rank >= 16) break;
        float4 total = sums[i];
        #pragma unroll
        for (int other = 1; other < SPLITS; ++other)  // registers cannot be indexed at run time
            if (rank == other) total = sums[min(i + other, 15)];
        #pragma unroll
        for (int other = 0; other < OTHERS; ++other)
            total += *(const float4*)(inbox + (i / SPLITS * OTHERS + other) * FOUR_BYTES);
        finish(i + rank, total);
    }
}

// Each element was decoded at 2^-14 of its value.
constexpr float RESCALE = 0x1p28f;

// A thread has two neighbouring rows of B, and so stores two neighbouring columns of C. Every other thread
// takes them in reverse, which spreads its reads over the banks of shared memory.
template <class P>
__device__ __forceinline__ void multiply(const Tile& tile, uint32_t& turn) {
    const uint32_t pair = threadIdx.x / 4, reversed = pair % 2;
    const Row upper = Row::of<P>(tile, 2 * pair + reversed);
    const Row lower = Row::of<P>(tile, 2 * pair + 1 - reversed);
    float4 sums[16] = {};
    accumulate<P>(sums, upper, lower, tile.end_step<P>() - tile.first_step<P>(), turn);

    const uint32_t columns = tile.strip.b.rows, column = tile.strip.first_row + 2 * pair;
    const uint32_t end = column < columns ? tile.band.a.rows : 0;
    const auto store = [&](uint32_t m, float first, float second) {
        const half2 both = __floats2half2_rn(first, second);
        // A plain `if` would get a branch around each store and its address.
        asm volatile("{ .reg .pred p; setp.lt.u32 p, %0, %1; @p st.global.b32 [%2], %3; }"
                     :: "r"(m), "r"(end), "l"(tile.c + (m * columns + column)),
                        "r"(__byte_perm((const uint32_t&)both, 0, reversed ? 0x1032 : 0x3210)) : "memory");
    };
    add_up<P>(sums, [&](int i, float4 sum) {
        const uint32_t m = tile.band.first_row + 8 * i + threadIdx.x % 4 * 2;
        store(m, sum.x * RESCALE, sum.z * RESCALE);
        store(m + 1, sum.y * RESCALE, sum.w * RESCALE);
    });
}

struct Problem {
    CUtensorMap map;
    Matrix a, b;
    half* c;
    char* decoded;

    __host__ __device__ uint32_t bands() const { return (a.rows + 127) / 128; }
    __host__ __device__ uint32_t tiles(int strip) const { return bands() * ((b.rows - 1) / strip + 1); }
    __device__ Band band(uint32_t i) const { return {a, decoded + size_t(256) * a.k * i, 128 * i}; }

    __device__ Tile tile(uint32_t i, int strip) const {
        const uint32_t row = i / bands() * strip;
        return {band(i % bands()), {&map, b, row}, c};
    }
};

// A warp takes eight rows of a step at a time, and asks for two such before it decodes either. Both kernels
// are held to few registers, so that the main one can start beside this one's last blocks.
__global__ void __maxnreg__(32) decode_a(const __grid_constant__ Problem problem) {
    cudaTriggerProgrammaticLaunchCompletion();  // the main kernel may start
    const Band band = problem.band(blockIdx.y);
    const uint32_t lane = threadIdx.x % 32, warps = 4 * gridDim.x, count = band.a.k / 128 * 16;
    #pragma unroll 1
    for (uint32_t first = 4 * blockIdx.x + threadIdx.x / 32; first < count; first += 2 * warps) {
        Piece pieces[2];
        #pragma unroll
        for (int i = 0; i < 2; ++i) {
            const uint32_t dealt = min(first + i * warps, count - 1);
            const uint32_t row = min(band.first_row + dealt % 16 * 8 + lane / 4, band.a.rows - 1);
            pieces[i] = Piece::load(band.a, row, dealt / 16);
        }
        #pragma unroll
        for (int i = 0; i < 2; ++i) {
            const uint32_t dealt = first + i * warps, step = dealt / 16, eight = dealt % 16;
            if (dealt >= count) continue;
            auto* const to = (uint32_t*)(band.decoded + (step * band.rows / 8 + eight) * EIGHT_ROWS_BYTES);
            #pragma unroll
            for (int slice = 0; slice < 8; ++slice) {
                const uint2 four = pieces[i].decode(slice);
                to[64 * slice + lane] = four.x;
                to[64 * slice + 32 + lane] = four.y;
            }
        }
    }
}

// A block takes every so many tiles. One that has only a part of K takes a single tile.
template <class P>
__global__ void __maxnreg__(120) gemm(const __grid_constant__ Problem problem) {
    if (threadIdx.x == 0) {
        for (int i = 0; i < STAGES; ++i) full[i].init(1), empty[i].init(128 * P::WIDE);
        delivered.init(1);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
    if (P::INBOX_FITS) wait_for_cluster();  // until every block has set up `delivered`
    const uint32_t warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
    const uint32_t tiles = problem.tiles(P::STRIP);
    uint32_t turn = 0;
    if (warp >= 4 * P::WIDE) {
        if (threadIdx.x > 128 * P::WIDE) return;
        for (uint32_t i = blockIdx.y; i < tiles; i += gridDim.y) load<P>(problem.tile(i, P::STRIP), turn);
    } else {
        for (uint32_t i = blockIdx.y; i < tiles; i += gridDim.y)
            multiply<P>(problem.tile(i, P::STRIP), turn);
    }
}

// One plan's kernel, and what it would take on this card.
struct Candidate {
    const void* kernel;
    unsigned wide, splits, strip, threads, shared_bytes;
    int at_once = 0;  // clusters

    template <class P, class Kernel>
    Candidate(P, Kernel* kernel)
        : kernel((const void*)kernel), wide(P::WIDE), splits(P::SPLITS), strip(P::STRIP),
          threads(P::THREADS), shared_bytes(P::SHARED_BYTES) {
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
        cudaLaunchAttribute attributes[2];
        const cudaLaunchConfig_t config = configure(1, 0, attributes);
        cudaOccupancyMaxActiveClusters(&at_once, kernel, &config);
    }

    // Measured clock cycles: for a step, for storing a tile, and for sending sums to other blocks.
    int64_t cost(const Problem& problem) const {
        const int64_t steps = problem.a.k / 128, tiles = problem.tiles(strip);
        if (steps < splits || at_once < (splits > 1 ? tiles : 1)) return INT64_MAX;
        const int step = wide == 2 ? 1130 : 520 * wide, end = wide * (700 + 2100 * (splits - 1) / splits);
        return ((tiles - 1) / at_once + 1) * (((steps - 1) / splits + 1) * step + end);
    }

    int launch(const Problem& problem, cudaStream_t stream) const {
        cudaLaunchAttribute attributes[2];
        const unsigned clusters = std::min<unsigned>(problem.tiles(strip), at_once);
        const cudaLaunchConfig_t config = configure(clusters, stream, attributes);
        const void* arguments[] = {&problem};
        return cudaLaunchKernelExC(&config, kernel, (void**)arguments);
    }

    cudaLaunchConfig_t configure(unsigned clusters, cudaStream_t stream, cudaLaunchAttribute* to) const {
        to[0].id = cudaLaunchAttributeClusterDimension;
        to[0].val.clusterDim = {splits, 1, 1};
        to[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        to[1].val.programmaticStreamSerializationAllowed = 1;
        return {dim3(splits, clusters), threads, shared_bytes, stream, to, 2};
    }
};

template <int... N> Candidate plan() { return {Plan<N...>(), gemm<Plan<N...>>}; }

// What the first call finds out.
struct Card {
    Candidate candidates[5] = {plan<3, 1>(), plan<2, 1>(), plan<2, 2>(), plan<2, 3>(), plan<3, 3>()};
    int multiprocessors;
    decltype(cuTensorMapEncodeTiled)* encode;

    Card() {
        int device;
        cudaGetDevice(&device);
        cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault);
        // Two kernels share a multiprocessor only if they agree on how much of its memory is shared.
        cudaFuncSetAttribute(decode_a, cudaFuncAttributePreferredSharedMemoryCarveout, 100);
    }

    // Describes B to the copy engine, in boxes of one step of a strip. Rows past the end read as zero.
    CUtensorMap map(const Matrix& b, unsigned strip) const {
        const cuuint64_t sizes[] = {b.k / 2, b.rows}, pitch = b.k / 2;
        const cuuint32_t box[] = {64, strip}, strides[] = {1, 1};
        CUtensorMap map;
        encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, (void*)b.elements, sizes, &pitch, box, strides,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
        return map;
    }

    // Runs the plan that should finish soonest.
    int run(Problem& problem, cudaStream_t stream) const {
        const Candidate* best = &candidates[0];
        for (const Candidate& it : candidates)
            if (it.cost(problem) < best->cost(problem)) best = &it;
        problem.map = map(problem.b, best->strip);
        const unsigned shares = std::max(1u, 4 * multiprocessors / problem.bands());
        decode_a<<<dim3(shares, problem.bands()), 128, 0, stream>>>(problem);
        return best->launch(problem, stream);
    }
};

extern "C" int launch(uint8_t* a, uint8_t* b, uint8_t* sfa, uint8_t* sfb, half* c, char* decoded,
                      cudaStream_t stream, uint32_t m, uint32_t n, uint32_t k) {
    static const Card card;
    Problem problem = {{}, {a, sfa, m, k}, {b, sfb, n, k}, c, decoded};
    return card.run(problem, stream);
}
"""

# A plain library keeps torch's headers, and most of the compile time, out of the build.
FLAGS = ["-O3", "-gencode=arch=compute_90a,code=sm_90a"]
library = ctypes.CDLL(
    load_inline("gemm", "", CUDA, extra_cuda_cflags=FLAGS, is_python_module=False, no_implicit_headers=True)
)


def custom_kernel(data: input_t) -> output_t:
    a, b, _, _, sfa, sfb, c = data
    m, n, k = len(a), len(b), 2 * a.shape[1]
    decoded = torch.empty(m + 127, k, dtype=torch.half, device=a.device)
    for batch in range(c.shape[2]):
        pointers = [tensor[..., batch].data_ptr() for tensor in (a, b, sfa, sfb, c)]
        pointers += [decoded.data_ptr(), torch.cuda.current_stream().cuda_stream]
        if error := library.launch(*map(ctypes.c_void_p, pointers), m, n, k):
            raise torch.cuda.CudaError(error)
    return c
