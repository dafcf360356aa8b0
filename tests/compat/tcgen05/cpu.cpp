// The runtime on a CPU: this stands in for hopper.cuh. A test plays one thread at a time, of a cluster of up to four.
#include <stdint.h>
#include <string.h>

#define INLINE inline
#define EXPORT extern "C"
#define GLOBAL

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct Trap {};

extern "C" {
struct {
  uint32_t rank, cluster_size, thread;
  uint32_t arrivals[4], bytes[4];  // at any mbarrier of each CTA
  uint32_t further_threads, sleeps;
} machine;
alignas(1024) uint8_t shared[4][1 << 17];
alignas(16) uint8_t page[4096];
}
static uint64_t clock_ns;

inline uint32_t cta_rank() { return machine.rank; }
inline uint32_t cluster_size() { return machine.cluster_size; }
inline uint32_t shared_bytes() { return sizeof shared[0]; }
inline uint32_t thread_in_cta() { return machine.thread; }
inline uint32_t threads_in_cta() { return 1 + machine.further_threads; }
inline uint32_t cluster_in_grid() { return 0; }
inline uint64_t grid_id() { return 1; }
inline uint64_t now_ns() { return clock_ns; }
inline void* report_page() { return page; }
inline uint32_t in_cta(uint32_t address, uint32_t rank) { return (address & 0xffffff) | rank << 24; }
inline uint32_t rank_of(uint32_t address) { return address >> 24; }
inline uint8_t* shared_pointer(uint32_t address) { return shared[rank_of(address)] + (address & 0xffffff); }
inline void arrive(uint32_t barrier) { ++machine.arrivals[rank_of(barrier)]; }
inline void complete_bytes(uint32_t barrier, uint32_t bytes) { machine.bytes[rank_of(barrier)] += bytes; }
inline void fence_async() {}
inline void sync_cluster() {}

template <class To, class From>
To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
inline float half_to_float(uint32_t word) { return same_bits<_Float16>(uint16_t(word)); }
inline uint32_t float_to_half(float value) { return same_bits<uint16_t>(_Float16(value)); }

// CUDA's own functions.
#define __uint_as_float same_bits<float, uint32_t>
#define __float_as_uint same_bits<uint32_t, float>
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __trap() throw Trap()
#define __nanosleep(ns) (++machine.sleeps, clock_ns += 1'000'000'000)
// A warp's first thread stands for all of it.
#define active_lanes() (machine.thread % 32 ? 1u << machine.thread % 32 : machine.further_threads ? ~0u : 1u)
#define __all_sync(mask, value) (value)
#define __syncwarp(mask)
#define __shfl_sync(mask, value, lane) (value)
#define __syncthreads()
#define __threadfence()
#define __threadfence_system()
#define atomicExch(place, value) __atomic_exchange_n(place, value, __ATOMIC_RELAXED)
#define atomicAdd __sync_fetch_and_add
#define atomicAnd __sync_fetch_and_and
#define atomicCAS __sync_val_compare_and_swap

inline void atomicMax(uint32_t* place, uint32_t value) { *place = value > *place ? value : *place; }

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t chosen = 0;
  for (int at = 0; at < 4; ++at) chosen |= uint8_t((low | uint64_t(high) << 32) >> 8 * (selectors >> 4 * at & 7)) << 8 * at;
  return chosen;
}

inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

#include "barriers.cuh"
#include "copies.cuh"
#include "loads_and_stores.cuh"
#include "mma.cuh"
#include "tensor_maps.cuh"

// Calls a function of the runtime. Returns -1 if it traps.
extern "C" int call(int (*function)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t), const uint64_t* a) {
  try {
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6]) & 1;
  } catch (Trap) {
    return -1;
  }
}

extern "C" uint32_t* cells_of(uint32_t rank) { return find_cta(rank)->cells[0]; }

extern "C" void reset() {
  machine = {};
  memset(page, 0, sizeof page);
  memset(kr_warned, 0, sizeof kr_warned);
  memset(kr_owners, 0, sizeof kr_owners);
}
