// Reading a matrix in shared memory, as a 64-bit descriptor lays it out.
#pragma once

#include "faults.cuh"

// The 32 bytes that one row of a matrix has along K. Every kind of MMA takes that many.
struct alignas(16) RowBytes {
  uint32_t words[8];
};

// Swizzling exchanges the atoms of each `width` bytes, in an order that changes every 128 bytes.
INLINE uint32_t swizzled(uint32_t address, uint32_t width, uint32_t atom, uint32_t first_row = 0) {
  return address ^ ((address / 128 - first_row) * atom & (width - atom));
}

// Spreads 16 packed values of 4 or 6 bits over 16 bytes, as tensor memory holds them: a sign is always bit 5.
INLINE uint4 unpacked(uint4 chunk, uint32_t value_bits) {
  const uint64_t low = chunk.x | uint64_t(chunk.y) << 32, high = chunk.y | uint64_t(chunk.z) << 32;
  uint32_t words[4] = {};
#pragma unroll
  for (uint32_t index = 0; index < 16; ++index) {
    const uint32_t at = index * value_bits;
    const uint32_t value = at < 32 ? bits(low, at, value_bits) : bits(high, at - 32, value_bits);
    words[index / 4] |= value << (6 - value_bits) << 8 * (index % 4);
  }
  return {words[0], words[1], words[2], words[3]};
}

struct SharedMatrix {
  uint64_t descriptor;
  uint32_t site;

  INLINE uint32_t start() const { return 16 * bits(descriptor, 0, 14); }
  INLINE uint32_t leading() const { return 16 * bits(descriptor, 16, 14); }
  INLINE uint32_t stride() const { return 16 * bits(descriptor, 32, 14); }
  INLINE uint32_t mode() const { return bits(descriptor, 61, 3); }
  INLINE uint32_t width() const { return mode() == 0 ? 16 : mode() == 6 ? 32 : mode() == 4 ? 64 : 128; }
  INLINE uint32_t atom() const { return mode() == 1 ? 32 : 16; }

  INLINE void check() const {
    const uint32_t high = descriptor >> 32, low = descriptor;
    if (mode() > 2 && mode() % 2) kr_fail(Fault::bad_swizzle, site, high, low);
    if (bits(descriptor, 52, 1)) kr_fail(Fault::only_on_sm103, site, 0, 0);
    if (bits(descriptor, 46, 3) != 1) kr_warn(Fault::descriptor_version, site, high, low);
  }

  // A stride of 0 repeats the first eight rows, which an entry may well mean.
  INLINE void check_k_major(uint32_t rows) const {
    check();
    if (rows > 8 && stride() && stride() < 8 * width()) kr_warn(Fault::overlapping_rows, site, stride(), 8 * width());
  }

  INLINE void check_mn_major(uint32_t value_bytes) const {
    check();
    if ((atom() == 32) != (value_bytes == 4)) kr_fail(Fault::bad_transposed_swizzle, site, descriptor >> 32, descriptor);
  }

  // Null, after a warning, if the offset is past the end of the CTA's shared memory.
  INLINE const uint8_t* pointer(uint32_t rank, uint32_t offset) const {
    const uint32_t address = swizzled(start() + offset, width(), atom(), bits(descriptor, 49, 3));
    if (address < shared_bytes()) return shared_pointer(in_cta(address, rank));
    kr_warn(Fault::outside_shared_memory, site, address, shared_bytes());
    return nullptr;
  }

  // 16 bytes of a K-major row. Values of fewer than 8 bits are unpacked.
  INLINE uint4 chunk(uint32_t rank, uint32_t row, uint32_t index, uint32_t value_bits) const {
    const uint8_t* found = pointer(rank, row / 8 * stride() + row % 8 * width() + index * (mode() ? 16 : leading()));
    const uint4 bytes = found ? *reinterpret_cast<const uint4*>(found) : uint4{~0u, ~0u, ~0u, ~0u};
    return value_bits < 8 ? unpacked(bytes, value_bits) : bytes;
  }

  INLINE RowBytes k_major_row(uint32_t rank, uint32_t row, uint32_t value_bits) const {
    const uint4 first = chunk(rank, row, 0, value_bits), second = chunk(rank, row, 1, value_bits);
    return {{first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w}};
  }

  // Gathers a row from a matrix in which M or N runs fastest.
  INLINE RowBytes mn_major_row(uint32_t rank, uint32_t row, uint32_t value_bytes) const {
    const uint32_t along_row = mode() ? leading() : stride(), along_k = mode() ? stride() : leading();
    const uint32_t k_in_atom = atom() == 32 ? 4 : 8;
    const uint32_t first = row * value_bytes / width() * along_row + row * value_bytes % width();
    RowBytes bytes;
#pragma unroll 1
    for (uint32_t at = 0; at < 32; ++at) {
      const uint32_t k = at / value_bytes;
      const uint8_t* found = pointer(rank, first + k / k_in_atom * along_k + k % k_in_atom * width() + at % value_bytes);
      reinterpret_cast<uint8_t*>(bytes.words)[at] = found ? *found : 0xff;
    }
    return bytes;
  }
};
