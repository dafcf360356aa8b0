// What signals a barrier, and what is learnt from a wait at one.
#pragma once

#include "tensor_memory.cuh"

// Stands for a mask of CTAs where an instruction has none.
constexpr uint32_t NO_MULTICAST = ~0u;

INLINE uint32_t barrier_place(uint32_t barrier) { return barrier / 8 % BARRIER_PLACES; }

// Arrives at a CTA's mbarrier, unless that CTA has exited. It cannot exit meanwhile.
INLINE void arrive_if_alive(uint32_t barrier, uint32_t rank) {
  const Cta* cta = find_cta(rank);
  if (!cta) return;
  atomicAdd(&kr_visitors[cta - kr_ctas], 1);
  __threadfence();
  if (fresh(kr_owners[cta - kr_ctas]) == key_of(rank)) arrive(in_cta(barrier, rank));
  __threadfence();
  atomicAdd(&kr_visitors[cta - kr_ctas], -1);
}

// tcgen05.commit. All that was issued has been done. The arrival waits only for warps that may still have to see the
// mbarrier's last phase.
EXPORT void kr_commit(uint32_t group_size, uint32_t barrier, uint32_t cta_mask, uint32_t site) {
  const Group group{group_size, site};
  if (group.rank(group.size - 1) >= cluster_size()) kr_fail(Fault::no_peer, site, cluster_size(), 0);
  kr_wait_for_turn(Turn::tensor_core);
  for (uint32_t member = 0; member < group.size; ++member)
    if (Cta* cta = find_cta(group.rank(member))) {
      cta->state.committed[barrier_place(barrier)] = fresh(cta->state.issued);
      cta->state.paired = group.size == 2;
    }
  __threadfence();
  const uint32_t ranks = cta_mask == NO_MULTICAST ? 1u << rank_of(barrier) : cta_mask;
  for (uint32_t rank = 0; rank < cluster_size(); ++rank)
    if (ranks >> rank & 1) arrive_if_alive(barrier, rank);
  own_cta().state.warps.note_event();
}

INLINE void mark_waited_for(Cta& cta, uint32_t barrier) {
  const uint32_t committed = fresh(cta.state.committed[barrier_place(barrier)]);
  if (committed <= fresh(cta.state.waited_for)) return;
  atomicMax(&cta.state.waited_for, committed);
  __threadfence();
}

// Follows each try_wait and test_wait. One thread's wait counts for its whole CTA or pair, which it may go on to tell.
EXPORT void kr_waited(uint32_t barrier, uint32_t is_over, uint32_t site) {
  const uint32_t warp = active_lanes();
  Cta* cta = find_cta(cta_rank());
  const bool all_are_over = __all_sync(warp, is_over);
  if (cta) once_for_lanes([&](uint32_t) { cta->state.warps.note_test(all_are_over); });
  if (!is_over) {
    keep_waiting(Fault::endless_wait, site, barrier);
  } else if (cta) {
    mark_waited_for(*cta, barrier);
    if (Cta* peer = fresh(cta->state.paired) ? find_cta(cta_rank() ^ 1) : nullptr) mark_waited_for(*peer, barrier);
  }
  __syncwarp(warp);
}

// Comes before each arrival at an mbarrier.
EXPORT void kr_arriving() {
  Cta* cta = find_cta(cta_rank());
  if (!cta) return;
  once_for_lanes([&](uint32_t) {
    cta->state.warps.own().note_sync();
    cta->state.warps.note_event();
  });
}

// Comes before each use of a named barrier, or of the cluster's. With no count of `threads`, it is for all of them.
EXPORT void kr_barrier(uint32_t number, uint32_t threads, uint32_t arrives, uint32_t waits) {
  Cta* cta = find_cta(cta_rank());
  if (!cta || number > CLUSTER_BARRIER) return;
  once_for_lanes([&](uint32_t lanes) { cta->state.warps.note_barrier(lanes, number, threads, arrives, waits); });
}

// clusterlaunchcontrol.try_cancel. It is allowed to fail, and here it always does: each CTA then does its own tile.
EXPORT void kr_try_cancel(uint32_t response, uint32_t barrier, uint32_t to_all) {
  for (uint32_t rank = 0; rank < cluster_size(); ++rank)
    if (to_all || rank == cta_rank()) {
      *reinterpret_cast<uint4*>(shared_pointer(in_cta(response, rank))) = {};
      __threadfence();
      complete_bytes(in_cta(barrier, rank), 16);
    }
}
