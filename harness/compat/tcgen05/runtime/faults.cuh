// Telling the host what a kernel did wrong. faults.py reads this list, and has the words for each fault.
#pragma once

enum class Fault : uint32_t {
  none,
  // These end the kernel.
  past_the_end,
  bad_allocation_size,
  allocation_after_relinquish,
  free_of_unallocated,
  never_freed,
  bad_swizzle,
  bad_shape,
  bad_type,
  bad_accumulator,
  bad_transpose,
  bad_transposed_swizzle,
  bad_transposed_shape,
  bad_negation,
  bad_scales,
  no_peer,
  misaligned_copy,
  endless_wait,
  endless_allocation,
  too_many_ctas,
  only_on_sm103,
  unsupported_tensor_map,
  // These may do no harm on a B200, so the kernel goes on.
  outside_allocation,
  odd_allocation_size,
  never_written,
  not_waited_for,
  descriptor_version,
  reserved_bits,
  outside_shared_memory,
  overlapping_rows,
  race,
};

struct alignas(16) Report {
  Fault fault;
  uint32_t site;  // which instruction
  uint32_t first, second;
};

// Warnings have the first half of the page, and what ends a kernel has the second.
constexpr uint32_t REPORTS_OF_A_KIND = 127;
// The page is across the bus, so a warning is written there only once.
GLOBAL uint32_t kr_warned[REPORTS_OF_A_KIND];
// A stall is counted in ticks of at least a millisecond. However long another process has the GPU, that is one tick.
constexpr uint64_t TICK_NS = 1'000'000;
// No operation takes a hundredth of this.
constexpr uint32_t STALL_TICKS = 3000;
GLOBAL unsigned long long kr_last_tick_ns;
// Since any CTA last got something done.
GLOBAL uint32_t kr_idle_ticks;

INLINE uint32_t place_of(Fault fault, uint32_t site) { return (site + 41 * uint32_t(fault)) % REPORTS_OF_A_KIND; }

INLINE void write_report(uint32_t place, const Report& report) {
  static_cast<Report*>(report_page())[place] = report;
  __threadfence_system();
}

EXPORT void kr_warn(Fault fault, uint32_t site, uint32_t first, uint32_t second) {
  const uint32_t place = place_of(fault, site);
  if (atomicExch(&kr_warned[place], 1u) == 0) write_report(place, {fault, site, first, second});
}

EXPORT void kr_fail(Fault fault, uint32_t site, uint32_t first, uint32_t second) {
  write_report(REPORTS_OF_A_KIND + place_of(fault, site), {fault, site, first, second});
  // Gives the other threads that are stuck the time to report, since any of them may show the cause.
  if (fault == Fault::endless_wait)
    for (const uint64_t end_ns = now_ns() + 50'000'000; now_ns() < end_ns;) __nanosleep(2000);
  __trap();
}

template <class T>
INLINE T fresh(const T& variable) {
  return *static_cast<const volatile T*>(&variable);
}

INLINE void note_progress() { atomicExch(&kr_idle_ticks, 0u); }

// One turn of a waiting loop. It fails once nothing at all has happened for a long time.
INLINE void keep_waiting(Fault fault, uint32_t site, uint32_t detail) {
  const unsigned long long last_ns = fresh(kr_last_tick_ns), time_ns = now_ns();
  const bool ticks = time_ns > last_ns + TICK_NS && atomicCAS(&kr_last_tick_ns, last_ns, time_ns) == last_ns;
  if (ticks) atomicAdd(&kr_idle_ticks, 1u);
  if (fresh(kr_idle_ticks) > STALL_TICKS) kr_fail(fault, site, detail, 0);
  __nanosleep(2000);
}

INLINE uint32_t bits(uint64_t word, int first, int count) { return uint32_t(word >> first) & ((1u << count) - 1); }
