// The tiled tensor copies that Hopper's copy engine cannot make: those with Blackwell's types or swizzles, and
// those of cta_group::2, which signal an mbarrier in another CTA. All others are left to the engine.
#pragma once

#include "barriers.cuh"
#include "bulk_stores.cuh"
#include "shared_matrix.cuh"
#include "tensor_map_fields.h"

struct TensorMap {
  uint32_t words[map_field::WORDS];

  INLINE explicit TensorMap(const uint32_t* map) {
#pragma unroll
    for (int at = 0; at < map_field::WORDS; ++at) words[at] = fresh(map[at]);
  }

  INLINE uint32_t format(int field, int count) const { return bits(words[map_field::FORMAT], field, count); }
  INLINE uint32_t type() const { return format(map_field::TYPE, 4); }
  INLINE uint32_t atom_mode() const { return format(map_field::ATOM, 2); }
  INLINE bool needs_blackwell() const { return type() >= map_field::PACKED_4 || atom_mode(); }

  INLINE uint32_t rank() const { return format(map_field::RANK, 3) + 1; }
  INLINE uint64_t address() const { return words[map_field::ADDRESS] | uint64_t(words[map_field::ADDRESS + 1]) << 32; }
  INLINE int64_t size(int axis) const { return int64_t(words[map_field::SIZES + axis]) + 1; }
  INLINE uint32_t step(int axis) const { return bits(words[map_field::STEPS], 3 * axis, 3) + 1; }

  INLINE uint32_t box(int axis) const {
    const int byte = map_field::BOX_BYTE + axis;
    return bits(words[byte / 4], 8 * (byte % 4), 8) + 1;
  }

  INLINE uint64_t stride(int axis) const {
    return (words[map_field::STRIDES + axis - 1] | uint64_t(bits(words[map_field::STRIDE_TOPS], 4 * (axis - 1), 4)) << 32) * 16;
  }

  INLINE uint32_t value_bits() const {
    switch (type()) {
      case 0: return 8;
      case 1: case 6: case 10: return 16;
      case 4: case 5: case 9: return 64;
      case map_field::PACKED_4: case map_field::PADDED_4: return 4;
      case map_field::PADDED_6: return 6;
      default: return 32;
    }
  }

  INLINE uint32_t box_bytes() const {
    uint32_t count = box(0) * value_bits() / 8;
#pragma unroll
    for (int axis = 1; axis < 5; ++axis)
      if (axis < rank()) count *= (box(axis) + step(axis) - 1) / step(axis);
    return count;
  }

  // How many bytes of global memory go to each 16 of shared memory.
  INLINE uint32_t chunk_bytes() const { return type() >= map_field::PADDED_4 ? 2 * value_bits() : 16; }
  INLINE uint32_t swizzle_width() const { return 16 << format(map_field::SWIZZLE, 2); }
  INLINE uint32_t swizzle_atom() const { return atom_mode() == map_field::ATOM_64 ? 64 : atom_mode() ? 32 : 16; }
};

// 16 bytes of a box. Of its bytes in global memory, those from `first` to before `end` are inside the tensor.
struct Chunk {
  uint8_t* global;
  int first, end;
  uint32_t shared;
};

// Calls `visit` with each chunk of the box at `corner`, and returns how many bytes of global memory the box has.
template <class Visit>
INLINE uint32_t for_each_chunk(const TensorMap& map, const int32_t* corner, uint32_t shared, uint32_t site, Visit visit) {
  if (map.format(map_field::INTERLEAVE, 2) || map.format(map_field::FILL_NAN, 1) || map.atom_mode() == map_field::ATOM_32_FLIPPED)
    kr_fail(Fault::unsupported_tensor_map, site, 0, 0);
  if (shared % 128) kr_fail(Fault::misaligned_copy, site, shared, 0);
  const int chunk_bytes = map.chunk_bytes();
  const uint32_t chunks = map.box(0) * map.value_bits() / 8 / chunk_bytes;
  const uint32_t pitch = 16 * chunks > map.swizzle_width() ? 16 * chunks : map.swizzle_width();
  const int64_t start = int64_t(corner[0]) * map.value_bits() / 8, length = map.size(0) * map.value_bits() / 8;
#pragma unroll 1
  for (uint32_t row = 0;; ++row) {
    uint64_t address = map.address() + start;
    uint32_t rest = row;
    bool inside = true;
#pragma unroll
    for (int axis = 1; axis < 5; ++axis)
      if (axis < map.rank()) {
        const uint32_t count = (map.box(axis) + map.step(axis) - 1) / map.step(axis);
        const int64_t index = int64_t(corner[axis]) + rest % count * map.step(axis);
        inside &= index >= 0 && index < map.size(axis);
        address += index * map.stride(axis);
        rest /= count;
      }
    if (rest) return row * chunks * chunk_bytes;
#pragma unroll 1
    for (uint32_t index = 0; index < chunks; ++index) {
      const int64_t at = start + index * chunk_bytes;
      const auto clamped = [&](int64_t count) { return int(!inside || count < 0 ? 0 : count < chunk_bytes ? count : chunk_bytes); };
      visit(Chunk{reinterpret_cast<uint8_t*>(address + index * chunk_bytes), clamped(-at), clamped(length - at),
                  swizzled(shared + row * pitch + 16 * index, map.swizzle_width(), map.swizzle_atom())});
    }
  }
}

// What lies outside the tensor reads as zero.
INLINE uint4 read_chunk(const Chunk& chunk) {
  if (chunk.first == 0 && chunk.end == 16 && reinterpret_cast<uint64_t>(chunk.global) % 16 == 0)
    return *reinterpret_cast<const uint4*>(chunk.global);
  uint32_t words[4] = {};
#pragma unroll
  for (int at = 0; at < 16; ++at)
    if (at >= chunk.first && at < chunk.end) words[at / 4] |= uint32_t(chunk.global[at]) << 8 * (at % 4);
  return {words[0], words[1], words[2], words[3]};
}

// To nearest, with ties to even.
INLINE uint32_t rounded_to_tf32(uint32_t word) {
  return bits(word, 23, 8) == 0xff ? word : (word + 0xfff + bits(word, 13, 1)) & 0xffffe000;
}

// Both return 0 if they leave the copy to the engine.
EXPORT uint32_t kr_tensor_load(const uint32_t* words, const int32_t* corner, uint32_t destination, uint32_t barrier,
                               uint32_t cta_mask, uint32_t group_size, uint32_t site) {
  __threadfence();
  const TensorMap map(words);
  if (group_size == 1 && !map.needs_blackwell()) return 0;
  const uint32_t all_ranks = (1u << cluster_size()) - 1;
  const uint32_t ranks = cta_mask == NO_MULTICAST ? 1u << rank_of(destination) : cta_mask & all_ranks;
  fence_async();
  const uint32_t bytes = for_each_chunk(map, corner, destination, site, [&](const Chunk& chunk) {
    uint4 values = read_chunk(chunk);
    if (map.format(map_field::ROUND_TO_TF32, 1))
      values = {rounded_to_tf32(values.x), rounded_to_tf32(values.y), rounded_to_tf32(values.z), rounded_to_tf32(values.w)};
    for (uint32_t rest = ranks; rest; rest &= rest - 1)
      *reinterpret_cast<uint4*>(shared_pointer(in_cta(chunk.shared, __ffs(rest) - 1))) = values;
  });
  fence_async();
  __threadfence();
  // In a pair, the mbarrier's address says which of the two is told.
  for (uint32_t rest = ranks; rest; rest &= rest - 1) {
    const uint32_t rank = __ffs(rest) - 1;
    complete_bytes(in_cta(barrier, group_size == 1 ? rank : (rank & ~1u) | (rank_of(barrier) & 1)), bytes);
  }
  note_progress();
  return 1;
}

EXPORT uint32_t kr_tensor_store(const uint32_t* words, const int32_t* corner, uint32_t source, uint32_t is_plain, uint32_t site) {
  __threadfence();
  const TensorMap map(words);
  kr_bulk_store(source, map.box_bytes(), site);
  if (!map.needs_blackwell()) return 0;
  if (!is_plain || map.chunk_bytes() != 16) kr_fail(Fault::unsupported_tensor_map, site, 0, 0);
  for_each_chunk(map, corner, source, site, [](const Chunk& chunk) {
    for (int at = chunk.first; at < chunk.end; ++at) chunk.global[at] = shared_pointer(in_cta(chunk.shared, cta_rank()))[at];
  });
  fence_async();
  __threadfence();
  return 1;
}
