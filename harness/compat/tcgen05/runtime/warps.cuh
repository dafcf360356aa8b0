// The order in which a CTA's warps act.
//
// On a B200 the warps keep in step, and an MMA or a copy takes long beside them. Many entries count on that in
// place of a barrier. Here the warps drift far apart, so one that is about to start such an operation waits for its
// turn: until each other warp has gone as far as it can, and is at a barrier or has exited. Nothing rests on a clock.
#pragma once

#include "faults.cuh"

// What a warp waits to do. Of several that wait, the first of these goes first, and then the lower warp.
enum class Turn : uint32_t { none, bulk_store, tensor_core, dealloc };

// A CTA has 16 named barriers. The cluster's barrier counts as one more, which needs all of the CTA's warps.
constexpr uint32_t CLUSTER_BARRIER = 16;
// A warp that spins on a flag in memory is never seen to wait. After this many looks, nobody waits for it again.
constexpr uint32_t MOST_LOOKS = 100'000;

INLINE uint32_t own_warp() { return thread_in_cta() / 32; }
INLINE uint32_t warps_in_cta() { return (threads_in_cta() + 31) / 32; }
INLINE uint32_t lowest_bits(uint32_t count) { return count < 32 ? (1u << count) - 1 : ~0u; }

// Has one of the lanes that are together do something for them all.
template <class Action>
INLINE void once_for_lanes(Action action) {
  const uint32_t lanes = active_lanes();
  __syncwarp(lanes);
  if (thread_in_cta() % 32 == __ffs(lanes) - 1) action(lanes);
  __syncwarp(lanes);
}

// The columns of tensor memory that a warp has used since it last synchronised with others.
struct Use {
  volatile uint32_t site, first, end;

  INLINE void add(uint32_t new_site, uint32_t new_first, uint32_t new_end) {
    if (!end || new_first < first) first = new_first;
    if (new_end > end) end = new_end;
    site = new_site;
  }
};

struct Warp {
  volatile uint32_t exited_lanes;
  volatile uint32_t lanes_at_barrier;  // those that wait there for the rest of the warp
  volatile uint32_t is_polling;
  // Each of these is a count of the CTA's events.
  volatile uint32_t next_test_at;  // before its next test of an mbarrier
  volatile uint32_t failed_at;     // before its last one, which failed
  volatile uint32_t turn_at;       // when it last had its turn
  volatile Turn wanted;

  volatile uint32_t sync_count;
  volatile uint32_t wrote_shared;  // since it last synchronised
  Use loads, stores;

  INLINE void note_sync() {
    sync_count = sync_count + 1;
    wrote_shared = 0;
    loads.end = 0;
    stores.end = 0;
  }
};

struct NamedBarrier {
  volatile uint32_t arrivals;
  volatile uint32_t needed;  // 0 if all the warps that have not exited
  volatile uint32_t arrived, waiting;  // a bit for each warp
};

// Follows a CTA's warps. One lane calls each function, for those that are with it.
struct Warps {
  uint32_t lock;
  uint32_t events;  // counts whatever may have let a waiting warp go on
  volatile uint32_t turn_count;
  volatile uint32_t exited, at_barrier, spinning;  // a bit for each warp
  Warp all[32];
  NamedBarrier barriers[CLUSTER_BARRIER + 1];

  INLINE Warp& own() { return all[own_warp()]; }

  // Says that this warp is running, and may have woken others. Returns the new count of events.
  INLINE uint32_t note_event() {
    own().is_polling = 0;
    own().failed_at = 0;
    __threadfence();
    const uint32_t count = atomicAdd(&events, 1u) + 1;
    __threadfence();
    return count;
  }

  // A failed test of an mbarrier shows a warp to be stuck only if no event has come since before that test.
  INLINE void note_test(bool is_over) {
    Warp& warp = own();
    if (is_over) {
      if (warp.is_polling) note_event();
    } else if (warp.is_polling) {
      warp.failed_at = warp.next_test_at;
      warp.next_test_at = fresh(events);
    } else {
      warp.next_test_at = note_event();
      warp.is_polling = 1;
    }
  }

  // Comes before the barrier itself, so that a warp is never taken to wait at one that is open.
  INLINE void note_barrier(uint32_t lanes, uint32_t number, uint32_t threads, bool arrives, bool waits) {
    const uint32_t own_bit = 1u << own_warp();
    NamedBarrier& barrier = barriers[number];
    Warp& warp = own();
    note_event();
    take_lock();
    warp.lanes_at_barrier = warp.lanes_at_barrier | lanes;
    if (is_whole_warp(warp.lanes_at_barrier | warp.exited_lanes)) {
      warp.lanes_at_barrier = 0;
      if (arrives) {
        barrier.arrivals = barrier.arrivals + 1;
        barrier.arrived = barrier.arrived | own_bit;
        barrier.needed = threads / 32;
        open_if_complete(barrier);
      }
      if (waits && (barrier.arrived & own_bit)) {
        barrier.waiting = barrier.waiting | own_bit;
        at_barrier = at_barrier | own_bit;
      }
    }
    release_lock();
  }

  INLINE void note_exit(uint32_t lanes) {
    Warp& warp = own();
    note_event();
    take_lock();
    warp.exited_lanes = warp.exited_lanes | lanes;
    if (is_whole_warp(warp.exited_lanes)) {
      const uint32_t own_bit = 1u << own_warp();
#pragma unroll 1
      for (NamedBarrier& barrier : barriers) open_if_complete(barrier, own_bit);
      exited = exited | own_bit;
    }
    release_lock();
  }

  INLINE void wait_for_turn(Turn turn) {
    Warp& warp = own();
    if (warp.turn_at && warp.turn_at == fresh(events)) return;  // no other warp has moved since
    note_event();
    warp.wanted = turn;
    uint32_t turns_seen = turn_count;
#pragma unroll 1
    for (uint32_t looks = 0;; ++looks) {
      __threadfence();
      const uint32_t count = fresh(events);
      const uint32_t running = first_running_warp(turn, count);
      __threadfence();
      if (!running && count == fresh(events)) {
        warp.turn_at = count;
        break;
      }
      if (turns_seen != turn_count) {
        turns_seen = turn_count;
        looks = 0;
      }
      if (looks >= MOST_LOOKS) {
        spinning = spinning | running;
        break;
      }
      if (looks % 1024 == 1023) note_progress();  // this wait ends by itself, so those who wait behind it do not hang
      __nanosleep(1000);
    }
    warp.wanted = Turn::none;
    turn_count = turn_count + 1;
  }

 private:
  // The bit of a warp that this one has to wait for, or 0.
  INLINE uint32_t first_running_warp(Turn turn, uint32_t event_count) const {
    const uint32_t others = lowest_bits(warps_in_cta()) & ~(exited | at_barrier | spinning | 1u << own_warp());
#pragma unroll 1
    for (uint32_t rest = others; rest; rest &= rest - 1) {
      const uint32_t number = __ffs(rest) - 1;
      const Turn wanted = all[number].wanted;
      const bool comes_later = wanted > turn || (wanted == turn && number > own_warp());
      const bool is_stuck = wanted == Turn::none && all[number].failed_at == event_count;
      if (!comes_later && !is_stuck) return 1u << number;
    }
    return 0;
  }

  INLINE void open_if_complete(NamedBarrier& barrier, uint32_t exiting = 0) {
    const uint32_t arrived = barrier.arrived;
    const bool all_came = (arrived | exited | exiting) == lowest_bits(warps_in_cta());
    const bool is_complete = barrier.needed ? barrier.arrivals >= barrier.needed : all_came;
    if (!arrived || !is_complete) return;
#pragma unroll 1
    for (uint32_t rest = arrived; rest; rest &= rest - 1) all[__ffs(rest) - 1].note_sync();
    at_barrier = at_barrier & ~barrier.waiting;
    barrier.arrivals = 0;
    barrier.arrived = 0;
    barrier.waiting = 0;
  }

  INLINE static bool is_whole_warp(uint32_t lanes) { return lanes == lowest_bits(threads_in_cta() - 32 * own_warp()); }

  INLINE void take_lock() {
    while (atomicExch(&lock, 1u)) __nanosleep(200);
    __threadfence();
  }

  INLINE void release_lock() {
    __threadfence();
    atomicExch(&lock, 0u);
  }
};
