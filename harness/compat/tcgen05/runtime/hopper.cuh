// All that the runtime needs of the GPU. The tests replace this file, and so run the rest on a CPU.
#pragma once

#include <stdint.h>

#define INLINE __device__ __forceinline__
#define EXPORT extern "C" __device__ __noinline__
#define GLOBAL __device__

#define SPECIAL_REGISTER(function, name)              \
  INLINE uint32_t function() {                        \
    uint32_t value;                                   \
    asm("mov.u32 %0, %%" name ";" : "=r"(value));     \
    return value;                                     \
  }
SPECIAL_REGISTER(cta_rank, "cluster_ctarank")
SPECIAL_REGISTER(cluster_size, "cluster_nctarank")
SPECIAL_REGISTER(shared_bytes, "aggr_smem_size")
SPECIAL_REGISTER(own_lane_bit, "lanemask_eq")

// The lanes that are together. `note_active_lanes` in calls.py says why the lane's own bit is added.
INLINE uint32_t active_lanes() { return __activemask() | own_lane_bit(); }

INLINE uint32_t thread_in_cta() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
INLINE uint32_t threads_in_cta() { return blockDim.x * blockDim.y * blockDim.z; }

INLINE uint32_t cluster_in_grid() {
  const dim3 index = __clusterIdx(), size = __clusterGridDimInClusters();
  return index.x + size.x * (index.y + size.y * index.z);
}

// Differs between any two launches that can run at the same time.
INLINE uint64_t grid_id() {
  uint64_t id;
  asm("mov.u64 %0, %%gridid;" : "=l"(id));
  return id;
}

INLINE uint64_t now_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// A page of the host's memory, which can still be read after a trap. faults.py maps it at this address.
INLINE void* report_page() { return reinterpret_cast<void*>(0x100000000000); }

// Shared memory is addressed across the cluster: an address names a CTA, and an offset in that CTA.
INLINE uint32_t in_cta(uint32_t address, uint32_t rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

INLINE uint32_t rank_of(uint32_t address) {
  asm("getctarank.shared::cluster.u32 %0, %0;" : "+r"(address));
  return address;
}

INLINE uint8_t* shared_pointer(uint32_t address) {
  uint64_t pointer = address;
  asm("cvta.shared::cluster.u64 %0, %0;" : "+l"(pointer));
  return reinterpret_cast<uint8_t*>(pointer);
}

INLINE void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INLINE void complete_bytes(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Orders plain accesses with those of the copy engine.
INLINE void fence_async() { asm volatile("fence.proxy.async;" ::: "memory"); }

INLINE void sync_cluster() { asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory"); }

// An fp16 is in the low half of a word.
INLINE float half_to_float(uint32_t word) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(uint16_t(word)));
  return value;
}

INLINE uint32_t float_to_half(float value) {
  uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
