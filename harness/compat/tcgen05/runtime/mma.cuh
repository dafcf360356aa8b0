// tcgen05.mma: D = A·Bᵀ + D, with D in tensor memory.
//
// One thread issues an MMA, and alone would take milliseconds over it. So each row of D is a piece of work that
// any thread of the CTA may claim, and threads that are waiting at an mbarrier do. The issuer returns when all are done.
#pragma once

#include "mma_descriptor.cuh"

// An MMA's operands, as lowering.py lays them out.
struct alignas(8) MmaOperands {
  uint64_t a, b;  // descriptors of shared memory, or for A an address in tensor memory
  uint32_t group_size, a_in_tensor_memory, d, descriptor, accumulates, d_shift;
  uint32_t a_scales, b_scales, scale_count;
  uint32_t disabled_lanes[8];  // a bit for each lane of each CTA
};

// The MMA that a CTA has under way.
struct alignas(128) Work {
  MmaOperands operands;
  uint32_t site, busy;
  int unfinished_rows;
  int unclaimed_rows[int(Kind::mxf4nvf4) + 1];  // by kind, since each kind has its own function to help with it
};
GLOBAL Work kr_work[MOST_CTAS];

// Where one CTA's part of D lies. With 128 rows, row r is in lane r. With 64 rows there are two layouts:
// a CTA alone uses 16 lanes of each quarter, and one of a pair has the two halves of N in the two halves of its lanes.
struct Tile {
  bool half_quarters, split_n;
  uint32_t first_lane, lanes_a_quarter, columns;

  INLINE Tile(uint32_t m, uint32_t n, uint32_t group_size, uint32_t d)
      : half_quarters(m == 64), split_n(group_size == 2 && m == 128), first_lane(half_quarters ? lane_of(d) & 16 : 0),
        lanes_a_quarter(half_quarters ? 16 : 32), columns(split_n ? n / 2 : n) {}

  INLINE bool uses(uint32_t lane) const { return lane % 32 - first_lane < lanes_a_quarter; }
  INLINE uint32_t row(uint32_t lane) const { return half_quarters ? lane / 32 * 16 + lane % 16 : split_n ? lane % 64 : lane; }
  INLINE uint32_t halves() const { return half_quarters ? 1 << first_lane / 16 : 0b11; }
};

template <Kind KIND, class Row>
struct Mma {
  using Descriptor = MmaDescriptor<KIND>;

  const MmaOperands operands;
  const uint32_t site;
  const Descriptor descriptor{operands.descriptor};
  const Group group{operands.group_size, site};
  const Tile tile{descriptor.m(), descriptor.n(), group.size, operands.d};

  INLINE void check(const Cta& cta) const {
    descriptor.check(group.size, operands.scale_count, site);
    check_shared(Descriptor::B, operands.b, descriptor.n() / group.size);
    if (!operands.a_in_tensor_memory) check_shared(Descriptor::A, operands.a, descriptor.m() / group.size);
    else if (descriptor.mn_major(Descriptor::A)) kr_fail(Fault::bad_transpose, site, descriptor.word, 0);
    else check_read(cta, operands.a, 8);
    check_read(cta, operands.d, tile.columns);
    check_race(cta, &Warp::loads, column_of(operands.d), tile.columns, site);
    if (Descriptor::SCALED) {
      check_read(cta, operands.a_scales, tile.row(LANES - 1) / 32 + 1);
      check_read(cta, operands.b_scales, (tile.columns + 31) / 32);
    }
  }

  INLINE void check_read(const Cta& cta, uint32_t address, uint32_t columns) const {
    check_columns(cta, column_of(address), columns, site);
    check_race(cta, &Warp::stores, column_of(address), columns, site);
  }

  INLINE void check_shared(typename Descriptor::Operand operand, uint64_t matrix_descriptor, uint32_t rows) const {
    const SharedMatrix matrix{matrix_descriptor, site};
    if (descriptor.mn_major(operand)) matrix.check_mn_major(Descriptor::VALUE_BYTES);
    else matrix.check_k_major(rows);
  }

  INLINE uint32_t read(const Cta& cta, uint32_t column, uint32_t lane) const {
    const uint32_t cell = cta.cells[column][lane];
    if (cell == UNWRITTEN) kr_warn(Fault::never_written, site, column, lane);
    return cell;
  }

  INLINE RowBytes shared_row(typename Descriptor::Operand operand, uint32_t rank, uint32_t row) const {
    const SharedMatrix matrix{operand == Descriptor::A ? operands.a : operands.b, site};
    if (!Descriptor::PACKED_FP4 && descriptor.mn_major(operand)) return matrix.mn_major_row(rank, row, Descriptor::VALUE_BYTES);
    return matrix.k_major_row(rank, row, descriptor.padded_bits(operand));
  }

  INLINE Row row_of_a(const Cta& cta, uint32_t rank, uint32_t lane) const {
    RowBytes bytes;
    if (operands.a_in_tensor_memory)
      for (uint32_t word = 0; word < 8; ++word) bytes.words[word] = read(cta, column_of(operands.a) + word, lane);
    else bytes = shared_row(Descriptor::A, rank, tile.row(lane));
    Row row;
    row.decode(bytes, descriptor.type(Descriptor::A));
    if (Descriptor::SCALED)
      row.set_scales(read(cta, column_of(operands.a_scales) + tile.row(lane) / 32, lane),
                     descriptor.scales(Descriptor::A, operands.scale_count));
    return row;
  }

  // Of a pair, the first CTA holds the first half of B's rows. Each quarter has its own copy of their scales.
  INLINE Row row_of_b(const Cta& cta, uint32_t first_rank, uint32_t column, uint32_t lane) const {
    const uint32_t n = column + (tile.split_n && lane >= 64 ? tile.columns : 0);
    const uint32_t rows_a_cta = descriptor.n() >> (group.size - 1), member = n >= rows_a_cta;
    Row row;
    row.decode(shared_row(Descriptor::B, first_rank + member, n - member * rows_a_cta), descriptor.type(Descriptor::B));
    if (Descriptor::SCALED)
      row.set_scales(read(cta, column_of(operands.b_scales) + column / 32, lane / 32 * 32 + column % 32),
                     descriptor.scales(Descriptor::B, operands.scale_count));
    return row;
  }

  INLINE void compute_row(uint32_t member, uint32_t lane) const {
    Cta& cta = group.cta(member);
    const Row a = row_of_a(cta, group.rank(member), lane);
    const uint32_t first_rank = group.rank(0), first = column_of(operands.d);
    uint32_t next = cta.cells[first][lane];
#pragma unroll 1
    for (uint32_t column = 0; column < tile.columns; ++column) {
      const uint32_t old = operands.accumulates ? next : 0;
      next = cta.cells[(first + column + 1) % COLUMNS][lane];  // a turn ahead, which hides the latency
      if (old == UNWRITTEN) kr_warn(Fault::never_written, site, first + column, lane);
      cta.cells[first + column][lane] = sum(old, a.dot(row_of_b(cta, first_rank, column, lane)));
    }
  }

  INLINE uint32_t sum(uint32_t cell, float product) const {
    if (KIND == Kind::i8) {
      const int64_t whole = int64_t(int32_t(cell)) + int32_t(product);
      return !descriptor.saturates() ? whole : whole > INT32_MAX ? INT32_MAX : whole < INT32_MIN ? INT32_MIN : whole;
    }
    const float weight = Descriptor::SCALED ? 1 : __uint_as_float((127 - operands.d_shift) << 23);
    const float added = descriptor.negates() ? -product : product;
    if (descriptor.accumulator() == Type::f16) return float_to_half(half_to_float(cell) * weight + added);
    return __float_as_uint(__uint_as_float(cell) * weight + added);
  }
};

// Computes one row of this CTA's MMA. Returns false if none is left.
template <Kind KIND, class Row>
INLINE bool claim_row(Work& work) {
  int& unclaimed = work.unclaimed_rows[int(KIND)];
  const int index = fresh(unclaimed) > 0 ? atomicAdd(&unclaimed, -1) - 1 : -1;
  if (index < 0) return false;
  __threadfence();
  const Mma<KIND, Row> mma{work.operands, work.site};
  if (mma.tile.uses(index % LANES) && !bits(work.operands.disabled_lanes[index / 32], index % 32, 1))
    mma.compute_row(index / LANES, index % LANES);
  __threadfence();
  atomicAdd(&work.unfinished_rows, -1);
  return true;
}

template <Kind KIND, class Row, class Help>
INLINE void issue(const MmaOperands& operands, uint32_t site, Help help) {
  const Mma<KIND, Row> mma{operands, site};
  Cta& issuer = own_cta();
  Work& work = kr_work[&issuer - kr_ctas];
  kr_wait_for_turn(Turn::tensor_core);
  mma.check(issuer);
  while (atomicExch(&work.busy, 1u)) __nanosleep(1000);  // a CTA has one tensor core for all its warps
  work.operands = operands;
  work.site = site;
  work.unfinished_rows = mma.group.size * LANES;
  for (uint32_t member = 0; member < mma.group.size; ++member)
    begin_write(mma.group.cta(member), column_of(operands.d), mma.tile.columns, mma.tile.halves());
  atomicExch(&work.unclaimed_rows[int(KIND)], int(mma.group.size * LANES));
  while (fresh(work.unfinished_rows))
    if (!help()) __nanosleep(200);
  __threadfence();
  atomicExch(&work.busy, 0u);
  note_progress();
}

// A wait that is not yet over is followed by a call of kr_help for each kind of MMA that the module has.
#define MMA_OF_KIND(kind, Row)                                                     \
  EXPORT uint32_t kr_help_##kind() {                                               \
    const uint32_t warp = active_lanes();                                          \
    Cta* cta = find_cta(cta_rank());                                               \
    const bool helped = cta && claim_row<Kind::kind, Row>(kr_work[cta - kr_ctas]); \
    __syncwarp(warp);                                                              \
    return helped;                                                                 \
  }                                                                                \
  EXPORT void kr_mma_##kind(const MmaOperands* operands, uint32_t site) {          \
    issue<Kind::kind, Row>(*operands, site, [] { return kr_help_##kind(); });      \
  }
MMA_OF_KIND(f16, FloatRow<16>)
MMA_OF_KIND(tf32, FloatRow<8>)
MMA_OF_KIND(f8f6f4, FloatRow<32>)
MMA_OF_KIND(i8, FloatRow<32>)
MMA_OF_KIND(mxf8f6f4, FloatRow<32>)
MMA_OF_KIND(mxf4, Fp4Row)
MMA_OF_KIND(mxf4nvf4, Fp4Row)
