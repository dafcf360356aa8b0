// tcgen05.mma: D = A·Bᵀ + D, with D in tensor memory.
#pragma once

#include "mma_descriptor.cuh"

// An MMA's operands, as lowering.py lays them out.
struct alignas(8) MmaOperands {
  uint64_t a, b;  // descriptors of shared memory, or for A an address in tensor memory
  uint32_t group_size, a_in_tensor_memory, d, descriptor, accumulates, d_shift;
  uint32_t a_scales, b_scales, scale_count;
  uint32_t disabled_lanes[8];  // a bit for each lane of each CTA
};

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
  static_assert(sizeof(Row) <= sizeof(Cta::rows_of_a[0]));

  const MmaOperands& operands;
  const uint32_t site;
  const Descriptor descriptor{operands.descriptor};
  const Group group{operands.group_size, site};
  const Tile tile{descriptor.m(), descriptor.n(), group.size, operands.d};

  INLINE void run() const {
    Cta& issuer = own_cta();
    check(issuer);
    while (atomicExch(&issuer.state.busy, 1u)) __nanosleep(1000);  // a CTA has one tensor core for all its warps
    for (uint32_t member = 0; member < group.size; ++member) {
      Cta& cta = group.cta(member);
      Row* rows_of_a = reinterpret_cast<Row*>(issuer.rows_of_a);
      begin_write(cta, column_of(operands.d), tile.columns, tile.halves());
#pragma unroll 1
      for (uint32_t lane = 0; lane < LANES; ++lane)
        if (tile.uses(lane)) rows_of_a[lane] = row_of_a(cta, group.rank(member), lane);
      multiply(cta, rows_of_a, operands.disabled_lanes + 4 * member);
    }
    __threadfence();
    atomicExch(&issuer.state.busy, 0u);
    note_progress();
  }

  INLINE void check(const Cta& cta) const {
    descriptor.check(group.size, operands.scale_count, site);
    SharedMatrix{operands.b, site}.check();
    if (operands.a_in_tensor_memory) check_columns(cta, column_of(operands.a), 8, site);
    else SharedMatrix{operands.a, site}.check();
    check_columns(cta, column_of(operands.d), tile.columns, site);
    if (Descriptor::SCALED) {
      check_columns(cta, column_of(operands.a_scales), tile.row(LANES - 1) / 32 + 1, site);
      check_columns(cta, column_of(operands.b_scales), (tile.columns + 31) / 32, site);
    }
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

  // Of a pair, the first CTA holds the first half of B's rows.
  INLINE void load_b(Row& row, uint32_t n) const {
    const uint32_t rows_a_cta = descriptor.n() >> (group.size - 1), member = n >= rows_a_cta;
    row.decode(shared_row(Descriptor::B, group.rank(member), n - member * rows_a_cta), descriptor.type(Descriptor::B));
  }

  // One row of B stays in registers while the rows of A pass. Each quarter has its own copy of B's scales.
  INLINE void multiply(Cta& cta, const Row* rows_of_a, const uint32_t* disabled_lanes) const {
    const bool accumulates = operands.accumulates;
    const uint32_t first_column = column_of(operands.d);
    Row b;
#pragma unroll 1
    for (uint32_t step = 0; step < 4 * tile.columns; ++step) {
      const uint32_t column = step / 4, quarter = step % 4, first = 32 * quarter + tile.first_lane;
      if (quarter == 0 || (quarter == 2 && tile.split_n)) load_b(b, column + quarter / 2 * tile.columns);
      if (Descriptor::SCALED)
        b.set_scales(read(cta, column_of(operands.b_scales) + column / 32, 32 * quarter + column % 32),
                     descriptor.scales(Descriptor::B, operands.scale_count));
      const uint32_t disabled = Descriptor::SCALED ? 0 : disabled_lanes[quarter];
      bool unwritten = false;
      uint4* sums = reinterpret_cast<uint4*>(cta.cells[first_column + column]);
      uint4 next = sums[first / 4];
#pragma unroll 1
      for (uint32_t lane = first; lane < first + tile.lanes_a_quarter; lane += 4) {
        uint32_t cells[] = {next.x, next.y, next.z, next.w};
        next = sums[(lane + 4) % LANES / 4];  // a turn ahead, since one thread has no other way to hide the latency
#pragma unroll
        for (uint32_t at = 0; at < 4; ++at) {
          const Row a = rows_of_a[lane + at];
          if (bits(disabled, lane % 32 + at, 1)) continue;
          unwritten |= cells[at] == UNWRITTEN;
          cells[at] = sum(accumulates ? cells[at] : 0, a.dot(b));
        }
        sums[lane / 4] = {cells[0], cells[1], cells[2], cells[3]};
      }
      if (accumulates && unwritten) kr_warn(Fault::never_written, site, first_column + column, first);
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

#define MMA_OF_KIND(kind, Row)                                              \
  EXPORT void kr_mma_##kind(const MmaOperands* operands, uint32_t site) {   \
    Mma<Kind::kind, Row>{*operands, site}.run();                            \
  }
MMA_OF_KIND(f16, FloatRow<16>)
MMA_OF_KIND(tf32, FloatRow<8>)
MMA_OF_KIND(f8f6f4, FloatRow<32>)
MMA_OF_KIND(i8, FloatRow<32>)
MMA_OF_KIND(mxf8f6f4, FloatRow<32>)
MMA_OF_KIND(mxf4, Fp4Row)
MMA_OF_KIND(mxf4nvf4, Fp4Row)
