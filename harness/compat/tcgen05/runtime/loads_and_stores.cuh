// tcgen05.ld and tcgen05.st, which move cells between tensor memory and a warp's registers.
#pragma once

#include "tensor_memory.cuh"

// How the registers of a warp lie in tensor memory. lowering.py lists the shapes in this order.
enum class Shape : uint32_t { s32x32b, s16x64b, s16x128b, s16x256b, s16x32bx2 };

struct Cell {
  uint32_t lane, column;
};

struct Access {
  uint32_t address;
  Shape shape;
  uint32_t packed;       // 1 if each register holds the low halves of two neighbouring cells
  uint32_t half_offset;  // for 16x32bx2: the column at which the second 16 threads begin

  // Where a thread's register lies, counted from the address.
  INLINE Cell relative(uint32_t thread, uint32_t index) const {
    switch (shape) {
      case Shape::s32x32b: return {thread, index};
      case Shape::s16x64b: return {thread / 4 + 8 * (thread % 2), 2 * index + thread / 2 % 2};
      case Shape::s16x128b: return {thread / 4 + 8 * (index % 2), 4 * (index / 2) + thread % 4};
      case Shape::s16x256b: return {thread / 4 + 8 * (index / 2 % 2), 8 * (index / 4) + 2 * (thread % 4) + index % 2};
      default: return {thread % 16, index};
    }
  }

  // A warp reaches only its own quarter of the lanes, whichever one the address names.
  INLINE Cell cell(uint32_t thread, uint32_t index) const {
    const Cell offset = relative(thread, index);
    const uint32_t quarter = own_warp() % 4;
    const uint32_t second_half = shape == Shape::s16x32bx2 && thread >= 16 ? half_offset : 0;
    return {32 * quarter + (lane_of(address) + offset.lane) % 32,
            column_of(address) + second_half + (offset.column << packed)};
  }

  // Checks the columns, and notes the warp's use of them.
  INLINE void begin(Cta& cta, Use Warp::*kind, uint32_t registers, uint32_t site) const {
    const uint32_t end = cell(31, registers - 1).column + 1 + packed;
    check_columns(cta, column_of(address), end - column_of(address), site);
    once_for_lanes([&](uint32_t) { (cta.state.warps.own().*kind).add(site, column_of(address), end); });
  }
};

// Brings a warp's lanes together again, as `.sync.aligned` says. While one lane waits in the runtime, as over an MMA, the
// others may go on without it, which they never do on a B200. They could then meet it here at another load or store.
INLINE uint32_t whole_warp() {
  __syncwarp(~0u);
  return active_lanes();
}

// One address serves the whole warp.
INLINE uint32_t warp_address(uint32_t warp, uint32_t address) { return __shfl_sync(warp, address, __ffs(warp) - 1); }

// A cell that a B200 could fill with anything reads as NaN. So the result is wrong if, and only if, it is used.
EXPORT void kr_ld(uint32_t* values, uint32_t registers, uint32_t address, Shape shape, uint32_t packed,
                  uint32_t half_offset, uint32_t site) {
  const uint32_t warp = whole_warp();
  const Access access{warp_address(warp, address), shape, packed, half_offset};
  Cta& cta = own_cta();
  __threadfence();
  access.begin(cta, &Warp::loads, registers, site);
  const uint32_t waited_for = fresh(cta.state.waited_for);
  Fault fault = Fault::none;
  Cell faulty{};
  const auto read = [&](Cell at) {
    const uint32_t value = cta.cells[at.column][at.lane];
    const bool too_early = cta.state.last_write[at.lane / 16 % 2][at.column] > waited_for;
    if (fault == Fault::none && (too_early || value == UNWRITTEN)) {
      fault = too_early ? Fault::not_waited_for : Fault::never_written;
      faulty = at;
    }
    return too_early ? UNWRITTEN : value;
  };
#pragma unroll 4
  for (uint32_t index = 0; index < registers; ++index) {
    const Cell at = access.cell(thread_in_cta() % 32, index);
    values[index] = packed ? bits(read(at), 0, 16) | read({at.lane, at.column + 1}) << 16 : read(at);
  }
  if (fault != Fault::none) kr_warn(fault, site, faulty.column, faulty.lane);
  __threadfence();
  __syncwarp(warp);
}

EXPORT void kr_st(const uint32_t* values, uint32_t registers, uint32_t address, Shape shape, uint32_t packed,
                  uint32_t half_offset, uint32_t site) {
  const uint32_t warp = whole_warp();
  const Access access{warp_address(warp, address), shape, packed, half_offset};
  Cta& cta = own_cta();
  __threadfence();
  access.begin(cta, &Warp::stores, registers, site);
#pragma unroll 1
  for (uint32_t index = 0; index < registers; ++index) {
    const Cell at = access.cell(thread_in_cta() % 32, index);
    cta.cells[at.column][at.lane] = packed ? bits(values[index], 0, 16) : values[index];
    if (packed) cta.cells[at.column + 1][at.lane] = values[index] >> 16;
  }
  __threadfence();
  __syncwarp(warp);
}
