// tcgen05.cp, from shared memory to tensor memory, and tcgen05.shift, within it.
#pragma once

#include "shared_matrix.cuh"
#include "tensor_memory.cuh"

// Which lanes get which rows. lowering.py lists them in this order.
enum class Spread : uint32_t { rows_128, rows_4, warpx4, warpx2_02_13, warpx2_01_23 };

INLINE uint32_t row_for(Spread spread, uint32_t lane) {
  switch (spread) {
    case Spread::rows_128: return lane;
    case Spread::rows_4: return lane / 32;
    case Spread::warpx4: return lane % 32;
    case Spread::warpx2_02_13: return lane % 64;
    default: return lane / 64 * 32 + lane % 32;
  }
}

// Each CTA of the group copies from its own shared memory. A row has one or two chunks of 16 bytes.
EXPORT void kr_cp(uint32_t group_size, uint32_t address, uint64_t descriptor, Spread spread, uint32_t chunks,
                  uint32_t value_bits, uint32_t site) {
  const Group group{group_size, site};
  const SharedMatrix source{descriptor, site};
  const uint32_t column = column_of(address);
  const bool one_lane_a_quarter = spread == Spread::rows_4;
  source.check_k_major(row_for(spread, LANES - 1) + 1);
  check_columns(own_cta(), column, 4 * chunks, site);
  for (uint32_t member = 0; member < group.size; ++member) {
    Cta& cta = group.cta(member);
    begin_write(cta, column, 4 * chunks);
#pragma unroll 1
    for (uint32_t lane = one_lane_a_quarter ? lane_of(address) % 32 : 0; lane < LANES; lane += one_lane_a_quarter ? 32 : 1)
#pragma unroll 1
      for (uint32_t index = 0; index < chunks; ++index) {
        const uint4 chunk = source.chunk(group.rank(member), row_for(spread, lane), index, value_bits);
        const uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
        for (uint32_t word = 0; word < 4; ++word) cta.cells[column + 4 * index + word][lane] = words[word];
      }
  }
  __threadfence();
  note_progress();
}

// In eight columns, each lane takes the cells of the next. The last lane of each quarter keeps its own.
EXPORT void kr_shift(uint32_t group_size, uint32_t address, uint32_t site) {
  const Group group{group_size, site};
  const uint32_t first = column_of(address);
  check_columns(own_cta(), first, 8, site);
  for (uint32_t member = 0; member < group.size; ++member) {
    Cta& cta = group.cta(member);
    begin_write(cta, first, 8);
    for (uint32_t column = first; column < first + 8; ++column)
#pragma unroll 1
      for (uint32_t lane = 0; lane < LANES; ++lane)
        if (lane % 32 != 31) cta.cells[column][lane] = cta.cells[column][lane + 1];
  }
  __threadfence();
}
