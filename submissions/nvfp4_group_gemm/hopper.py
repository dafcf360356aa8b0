#!POPCORN leaderboard nvfp4_group_gemm
#!POPCORN gpus H100 H200
"""Hopper: the GEMM entry over the tiles of many groups at once, each tile only as tall as its group needs."""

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
#include <vector>

// A step is 128 of K, and one `wgmma` takes a slice of 16. A decoded step of A is [rows / 8][16][8 rows][8].
constexpr int EIGHT_ROWS_BYTES = 8 * 128 * 2, A_BYTES = 16 * EIGHT_ROWS_BYTES;
constexpr int STAGES = 4;  // shared memory is a ring of them, each with one step

// WIDE warpgroups multiply.
template <int wide>
struct Plan {
    static constexpr int WIDE = wide;
    static constexpr int THREADS = 128 * wide + 32;  // one more warp loads
    // After A, a stage has a strip of B, and the scales of each 128 rows that it touches.
    static constexpr int STRIP = 64 * wide, SCALE_BLOCKS = 128 % STRIP ? 2 : 1;
    static constexpr int SCALES_AT = A_BYTES + 64 * STRIP, STAGE_BYTES = SCALES_AT + 1024 * SCALE_BLOCKS;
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
    uint32_t rows;  // 64 to 128, in sixteens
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

    __device__ uint32_t steps() const { return band.a.k / 128; }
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
__shared__ Barrier full[STAGES], empty[STAGES];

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
    for (uint32_t step = 0; step < tile.steps(); ++step, ++turn) {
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
#define SUMS_64 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
                "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SUMS_80 SUMS_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define SUMS_96 SUMS_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define SUMS_112 SUMS_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define SUMS_128 SUMS_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA_IF(N) if constexpr (ROWS == N) asm volatile( \
    "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" SUMS_##N "}," \
    "{%64, %65, %66, %67}, %68, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;" \
    : SIXTEEN(0), SIXTEEN(4), SIXTEEN(8), SIXTEEN(12) \
    : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "l"(descriptor) : "memory")

// `slice` is an address in shared memory, in units of 16 bytes.
template <int ROWS>
__device__ __forceinline__ void wgmma(float4 (&sums)[16], uint2 upper, uint2 lower, uint32_t slice) {
    // No swizzle: the next 8 of K lie 128 bytes on.
    const uint64_t descriptor = uint64_t(EIGHT_ROWS_BYTES / 16) << 32 | slice + (128 / 16 << 16);
    WGMMA_IF(64);
    WGMMA_IF(80);
    WGMMA_IF(96);
    WGMMA_IF(112);
    WGMMA_IF(128);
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
template <class P, int ROWS>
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
            const uint32_t of_a = address(stage) % 0x40000 / 16 + 16 * slice;
            wgmma<ROWS>(sums, upper.decode(slice), lower.decode(slice), of_a);
            asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
            if (slice == 0) empty[(turn - 1) % STAGES].arrive_if(turn != first);
        }
    } while (++turn != first + steps);
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    empty[(turn - 1) % STAGES].arrive_if(true);
    #pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : FOUR(i));  // or they could be read ahead of the wait
}

// Each element was decoded at 2^-14 of its value.
constexpr float RESCALE = 0x1p28f;

// A thread has two neighbouring rows of B, and so stores two neighbouring columns of C. Every other thread
// takes them in reverse, which spreads its reads over the banks of shared memory.
template <class P, int ROWS>
__device__ __forceinline__ void multiply(const Tile& tile, uint32_t& turn) {
    const uint32_t pair = threadIdx.x / 4, reversed = pair % 2;
    const Row upper = Row::of<P>(tile, 2 * pair + reversed);
    const Row lower = Row::of<P>(tile, 2 * pair + 1 - reversed);
    float4 sums[16] = {};
    accumulate<P, ROWS>(sums, upper, lower, tile.steps(), turn);

    const uint32_t columns = tile.strip.b.rows, column = tile.strip.first_row + 2 * pair;
    const uint32_t end = column < columns ? tile.band.a.rows : 0;
    const auto store = [&](uint32_t m, float first, float second) {
        const half2 both = __floats2half2_rn(first, second);
        // A plain `if` would get a branch around each store and its address.
        asm volatile("{ .reg .pred p; setp.lt.u32 p, %0, %1; @p st.global.b32 [%2], %3; }"
                     :: "r"(m), "r"(end), "l"(tile.c + (m * columns + column)),
                        "r"(__byte_perm((const uint32_t&)both, 0, reversed ? 0x1032 : 0x3210)) : "memory");
    };
    #pragma unroll
    for (int i = 0; i < ROWS / 8; ++i) {
        const uint32_t m = tile.band.first_row + 8 * i + threadIdx.x % 4 * 2;
        store(m, sums[i].x * RESCALE, sums[i].z * RESCALE);
        store(m + 1, sums[i].y * RESCALE, sums[i].w * RESCALE);
    }
}

constexpr int MOST_BANDS = 16;

struct Problem {
    // A band, and what its group multiplies it by.
    struct Part {
        Band band;
        Matrix b;
        half* c;

        __host__ __device__ uint32_t tiles(int strip) const { return (b.rows - 1) / strip + 1; }
    };
    Part parts[MOST_BANDS];
    uint32_t count;
    CUtensorMap maps[MOST_BANDS];

    __device__ Band band(uint32_t i) const { return parts[i].band; }

    uint32_t tiles(int strip) const {
        uint32_t sum = 0;
        for (uint32_t at = 0; at < count; ++at) sum += parts[at].tiles(strip);
        return sum;
    }

    __device__ Tile tile(uint32_t i, int strip) const {
        uint32_t at = 0;
        while (i >= parts[at].tiles(strip)) i -= parts[at++].tiles(strip);
        const auto& [band, b, c] = parts[at];
        return {band, {&maps[at], b, i * strip}, c};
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
            if (dealt >= count || 8 * eight >= band.rows) continue;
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

// The tiles, tallest first, are dealt to the blocks back and forth, which evens out their work.
__device__ uint32_t dealt_tile(uint32_t round) {
    return round * gridDim.y + (round % 2 ? gridDim.y - 1 - blockIdx.y : blockIdx.y);
}

template <class P>
__global__ void __maxnreg__(120) group_gemm(const __grid_constant__ Problem problem, uint32_t tiles) {
    if (threadIdx.x == 0) {
        for (int i = 0; i < STAGES; ++i) full[i].init(1), empty[i].init(128 * P::WIDE);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
    const uint32_t warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
    uint32_t turn = 0;
    if (warp >= 4 * P::WIDE) {
        if (threadIdx.x > 128 * P::WIDE) return;
        for (uint32_t round = 0; dealt_tile(round) < tiles; ++round)
            load<P>(problem.tile(dealt_tile(round), P::STRIP), turn);
    } else {
        for (uint32_t round = 0; dealt_tile(round) < tiles; ++round) {
            const Tile tile = problem.tile(dealt_tile(round), P::STRIP);
            if (tile.band.rows == 64) multiply<P, 64>(tile, turn);
            else if (tile.band.rows == 80) multiply<P, 80>(tile, turn);
            else if (tile.band.rows == 96) multiply<P, 96>(tile, turn);
            else if (tile.band.rows == 112) multiply<P, 112>(tile, turn);
            else multiply<P, 128>(tile, turn);
        }
    }
}

// One plan's kernel, and what it would take on this card.
struct Candidate {
    const void* kernel;
    unsigned wide, strip, threads, shared_bytes;

    template <class P, class Kernel>
    Candidate(P, Kernel* kernel)
        : kernel((const void*)kernel), wide(P::WIDE), strip(P::STRIP), threads(P::THREADS),
          shared_bytes(STAGES * P::STAGE_BYTES) {
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    }

    // The rounds of tiles, times the measured clock cycles of a step.
    int cost(const Problem& problem, unsigned multiprocessors) const {
        return ((problem.tiles(strip) - 1) / multiprocessors + 1) * (wide == 2 ? 1130 : 520 * wide);
    }

    int launch(const Problem& problem, unsigned multiprocessors, cudaStream_t stream) const {
        cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
        early.val.programmaticStreamSerializationAllowed = 1;
        const uint32_t tiles = problem.tiles(strip);
        const dim3 grid(1, std::min(tiles, multiprocessors));
        const cudaLaunchConfig_t config = {grid, threads, shared_bytes, stream, &early, 1};
        const void* arguments[] = {&problem, &tiles};
        return cudaLaunchKernelExC(&config, kernel, (void**)arguments);
    }
};

template <int WIDE> Candidate plan() { return {Plan<WIDE>(), group_gemm<Plan<WIDE>>}; }

// What the first call finds out.
struct Card {
    Candidate candidates[2] = {plan<2>(), plan<3>()};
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
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
        return map;
    }

    // Runs the plan that should finish soonest.
    int run(Problem& problem, cudaStream_t stream) const {
        const Candidate* best = &candidates[0];
        for (const Candidate& it : candidates)
            if (it.cost(problem, multiprocessors) < best->cost(problem, multiprocessors)) best = &it;
        for (uint32_t i = 0; i < problem.count; ++i) problem.maps[i] = map(problem.parts[i].b, best->strip);
        decode_a<<<dim3(4 * multiprocessors / problem.count, problem.count), 128, 0, stream>>>(problem);
        return best->launch(problem, multiprocessors, stream);
    }
};

struct Group { uint8_t *a, *b, *sfa, *sfb; half* c; uint64_t m, n, k; };

// Cuts each group's A into bands of about the same height, and runs the tallest first.
extern "C" int launch(const Group* groups, int count, char* decoded, cudaStream_t stream) {
    static const Card card;
    std::vector<Problem::Part> parts;
    for (const Group* it = groups; it < groups + count; ++it) {
        const uint32_t m = it->m, n = it->n, k = it->k, bands = (m + 127) / 128, sixteens = (m + 15) / 16;
        for (uint32_t i = 0; i < bands; ++i) {
            const uint32_t first = sixteens * i / bands * 16, end = sixteens * (i + 1) / bands * 16;
            const Band band = {{it->a, it->sfa, m, k}, decoded, first, std::max(end - first, 64u)};
            parts.push_back({band, {it->b, it->sfb, n, k}, it->c});
            decoded += 2 * band.rows * k;
        }
    }
    std::sort(parts.begin(), parts.end(), [](auto& x, auto& y) { return x.band.rows > y.band.rows; });
    for (size_t first = 0; first < parts.size(); first += MOST_BANDS) {
        Problem problem = {};
        problem.count = std::min<size_t>(MOST_BANDS, parts.size() - first);
        std::copy_n(&parts[first], problem.count, problem.parts);
        if (const int error = card.run(problem, stream)) return error;
    }
    return 0;
}
"""

# A plain library keeps torch's headers, and most of the compile time, out of the build.
FLAGS = ["-O3", "-gencode=arch=compute_90a,code=sm_90a"]
library = ctypes.CDLL(
    load_inline(
        "group_gemm", "", CUDA, extra_cuda_cflags=FLAGS, is_python_module=False, no_implicit_headers=True
    )
)


def custom_kernel(data: input_t) -> output_t:
    operands, _, permuted, sizes = data
    groups = [
        (*(tensor.data_ptr() for tensor in (a, b, sfa, sfb, c)), m, n, k)
        for (a, b, c), (sfa, sfb), (m, n, k, _) in zip(operands, permuted, sizes, strict=True)
    ]
    room = sum((m + 63) * k for m, _, k, _ in sizes)  # a band has at least 64 rows
    decoded = torch.empty(room, dtype=torch.half, device=operands[0][0].device)
    pointers = map(ctypes.c_void_p, [decoded.data_ptr(), torch.cuda.current_stream().cuda_stream])
    if error := library.launch((ctypes.c_int64 * 8 * len(groups))(*groups), len(groups), *pointers):
        raise torch.cuda.CudaError(error)
    return [c for _, _, c in operands]
