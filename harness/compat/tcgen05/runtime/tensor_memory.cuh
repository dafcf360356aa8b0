// A CTA's tensor memory: finding it, and allocating its columns.
//
// Each CTA has all 512 columns to itself. It is known by its place in its launch, and not by its multiprocessor,
// which can change when the GPU is shared.
#pragma once

#include "warps.cuh"

constexpr uint32_t LANES = 128, COLUMNS = 512, COLUMNS_A_UNIT = 32;
// What a cell holds until it is written. It is a NaN as fp32, and so are its halves as fp16 and bf16.
constexpr uint32_t UNWRITTEN = 0x7ffb7ffd;
constexpr uint32_t MOST_CTAS = 1024, BARRIER_PLACES = 1024;
constexpr uint32_t LINE_BYTES = 128, SHARED_LINES = 228 * 1024 / LINE_BYTES;

// An address is lane << 16 | column. CUTLASS keeps other things in the top bits.
INLINE uint32_t column_of(uint32_t address) { return bits(address, 0, 16); }
INLINE uint32_t lane_of(uint32_t address) { return bits(address, 16, 7); }

// The last store to a line of shared memory. It is one word, so that two warps' records cannot mix.
struct alignas(8) SharedWrite {
  uint32_t site;  // 0 if there was none
  uint32_t warp : 5, sync_count : 27;
};

struct alignas(128) Cta {
  uint32_t cells[COLUMNS][LANES];

  // Asynchronous writes are numbered from 1, so that a read can tell whether it comes too early.
  struct alignas(16) State {
    uint32_t last_write[2][COLUMNS];     // for the lower 16 lanes of each quarter, and for the upper 16
    uint32_t committed[BARRIER_PLACES];  // the last write that was committed to each mbarrier
    uint32_t issued, waited_for;
    uint32_t units, allocation_site, relinquished;  // `units` has a bit for each 32 columns that are allocated
    uint32_t paired, exited_threads;
    Warps warps;
    SharedWrite shared_writes[SHARED_LINES];
  } state;
};

GLOBAL Cta kr_ctas[MOST_CTAS];
GLOBAL unsigned long long kr_owners[MOST_CTAS];  // 0 where a place is free
GLOBAL int kr_visitors[MOST_CTAS];               // other CTAs' threads that are signalling the owner

INLINE unsigned long long key_of(uint32_t rank) { return (grid_id() << 32) + cluster_in_grid() * cluster_size() + rank + 1; }
INLINE uint32_t first_place(uint64_t key) { return uint32_t(key + 331 * (key >> 32)) % MOST_CTAS; }

// The CTA of this cluster with that rank; null if it has exited.
INLINE Cta* find_cta(uint32_t rank) {
  const unsigned long long key = key_of(rank);
#pragma unroll 1
  for (uint32_t step = 0; step < MOST_CTAS; ++step) {
    const uint32_t place = (first_place(key) + step) % MOST_CTAS;
    if (fresh(kr_owners[place]) == key) return &kr_ctas[place];
  }
  return nullptr;
}

INLINE Cta& own_cta() { return *find_cta(cta_rank()); }

// The CTAs that an instruction acts on: this one, or with cta_group::2 both of its pair.
struct Group {
  uint32_t size, site;

  INLINE uint32_t rank(uint32_t member) const { return size == 1 ? cta_rank() : (cta_rank() & ~1u) + member; }

  INLINE Cta& cta(uint32_t member) const {
    Cta* found = rank(member) < cluster_size() ? find_cta(rank(member)) : nullptr;
    if (!found) kr_fail(Fault::no_peer, site, cluster_size(), 0);
    return *found;
  }
};

INLINE uint32_t units_of(uint32_t column, uint32_t count) {
  return (2u << (column + count - 1) / COLUMNS_A_UNIT) - (1u << column / COLUMNS_A_UNIT);
}

INLINE void check_columns(const Cta& cta, uint32_t column, uint32_t count, uint32_t site) {
  if (column + count > COLUMNS) kr_fail(Fault::past_the_end, site, column, column + count - 1);
  if (units_of(column, count) & ~fresh(cta.state.units))
    kr_warn(Fault::outside_allocation, site, column, column + count - 1);
}

// Warns if another warp has used any of these columns, and has not synchronised since. Call it in this warp's turn.
INLINE void check_race(const Cta& cta, Use Warp::*kind, uint32_t column, uint32_t count, uint32_t site) {
#pragma unroll 1
  for (uint32_t warp = 0; warp < warps_in_cta(); ++warp) {
    const Use& use = cta.state.warps.all[warp].*kind;
    if (warp != own_warp() && use.end > column && use.first < column + count) kr_warn(Fault::race, site, use.site, 0);
  }
}

EXPORT void kr_wait_for_turn(Turn turn) {
  once_for_lanes([&](uint32_t) { own_cta().state.warps.wait_for_turn(turn); });
}

// Marks columns as being written, until a later commit is waited for. `halves` has a bit for each half of a quarter.
INLINE void begin_write(Cta& cta, uint32_t column, uint32_t count, uint32_t halves = 0b11) {
  const uint32_t number = atomicAdd(&cta.state.issued, 1u) + 1;
  for (uint32_t half = 0; half < 2; ++half)
    for (uint32_t at = column; (halves >> half & 1) && at < column + count; ++at) cta.state.last_write[half][at] = number;
  __threadfence();
}

// Every thread calls this as its kernel begins.
EXPORT void kr_enter(uint32_t site) {
  if (thread_in_cta() == 0) {
    note_progress();
    const unsigned long long key = key_of(cta_rank());
    for (uint32_t step = 0; atomicCAS(&kr_owners[(first_place(key) + step) % MOST_CTAS], 0ull, key); ++step)
      if (step % MOST_CTAS == MOST_CTAS - 1) keep_waiting(Fault::too_many_ctas, site, MOST_CTAS);
    __threadfence();
  }
  __syncthreads();
  Cta& cta = own_cta();
  for (uint32_t at = thread_in_cta(); at < sizeof cta.cells / 16; at += threads_in_cta())
    reinterpret_cast<uint4*>(cta.cells)[at] = {UNWRITTEN, UNWRITTEN, UNWRITTEN, UNWRITTEN};
  for (uint32_t at = thread_in_cta(); at < sizeof cta.state / 16; at += threads_in_cta())
    reinterpret_cast<uint4*>(&cta.state)[at] = {};
  __threadfence();
  __syncthreads();
  if (cluster_size() > 1) sync_cluster();
}

// Every thread calls this as it exits.
EXPORT void kr_leave() {
  Cta* cta = find_cta(cta_rank());
  if (!cta) return;
  __threadfence();
  once_for_lanes([&](uint32_t lanes) { cta->state.warps.note_exit(lanes); });
  if (atomicAdd(&cta->state.exited_threads, 1u) + 1 < threads_in_cta()) return;
  __threadfence();
  if (const uint32_t units = fresh(cta->state.units))
    kr_fail(Fault::never_freed, fresh(cta->state.allocation_site), __popc(units) * COLUMNS_A_UNIT, 0);
  atomicExch(&kr_owners[cta - kr_ctas], 0ull);
  note_progress();
  // A commit from another CTA may have just found this one alive, and must reach its shared memory.
  __threadfence();
  while (fresh(kr_visitors[cta - kr_ctas])) __nanosleep(200);
}

// A B200 drops what is left of a count after its whole units, as in 144 columns, of which it gives 128.
INLINE uint32_t in_whole_units(uint32_t count) { return count / COLUMNS_A_UNIT * COLUMNS_A_UNIT; }

// Takes the first free columns that are aligned to their number, waiting for them if need be.
INLINE uint32_t take_columns(Cta& cta, uint32_t count, uint32_t site) {
  for (;; keep_waiting(Fault::endless_allocation, site, count))
    for (uint32_t column = 0; column + count <= COLUMNS; column += count) {
      const uint32_t taken = fresh(cta.state.units), wanted = units_of(column, count);
      if (!(taken & wanted) && atomicCAS(&cta.state.units, taken, taken | wanted) == taken) return column;
    }
}

// A whole warp executes these three, and its first thread does the work.
EXPORT void kr_alloc(uint32_t destination, uint32_t asked, uint32_t site) {
  const uint32_t warp = active_lanes(), count = in_whole_units(asked);
  if (thread_in_cta() % 32 == 0) {
    Cta& cta = own_cta();
    if (count == 0 || count > COLUMNS) kr_fail(Fault::bad_allocation_size, site, asked, 0);
    if (__popc(asked) != 1) kr_warn(Fault::odd_allocation_size, site, asked, count);
    if (fresh(cta.state.relinquished)) kr_fail(Fault::allocation_after_relinquish, site, 0, 0);
    *reinterpret_cast<uint32_t*>(shared_pointer(in_cta(destination, cta_rank()))) = take_columns(cta, count, site);
    cta.state.allocation_site = site;
    __threadfence();
  }
  __syncwarp(warp);
}

EXPORT void kr_dealloc(uint32_t address, uint32_t asked, uint32_t site) {
  const uint32_t warp = active_lanes(), column = column_of(address), count = in_whole_units(asked);
  if (thread_in_cta() % 32 == 0) {
    Cta& cta = own_cta();
    kr_wait_for_turn(Turn::dealloc);
    check_race(cta, &Warp::loads, column, count, site);
    const bool whole_units = count && column % COLUMNS_A_UNIT == 0 && count <= COLUMNS && column + count <= COLUMNS;
    const uint32_t units = whole_units ? units_of(column, count) : 0;
    if (!units || (atomicAnd(&cta.state.units, ~units) & units) != units)
      kr_fail(Fault::free_of_unallocated, site, column, column + count - 1);
  }
  __syncwarp(warp);
}

EXPORT void kr_relinquish_alloc_permit() { atomicExch(&own_cta().state.relinquished, 1u); }
