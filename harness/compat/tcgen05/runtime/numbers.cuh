// The number formats of an MMA's operands, and the product of two rows.
#pragma once

#include "shared_matrix.cuh"
#include "tensor_memory.cuh"

enum class Type : uint32_t { invalid, f16, bf16, tf32, f32, e4m3, e5m2, e2m3, e3m2, e2m1, u8, s8, s32, ue4m3, ue8m0 };

INLINE float not_a_number() { return __uint_as_float(UNWRITTEN); }

// A finite value of a small format. Its fields go to the same ends of an fp32's, and a product corrects the bias.
INLINE float small_float(uint32_t code, int exponent_bits, int mantissa_bits) {
  const int size = exponent_bits + mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
  const float unbiased = __uint_as_float(bits(code, size, 1) << 31 | bits(code, 0, size) << (23 - mantissa_bits));
  return unbiased * __uint_as_float(uint32_t(254 - bias) << 23);
}

INLINE float value_of(uint32_t code, Type type) {
  switch (type) {
    case Type::f16: return half_to_float(code);
    case Type::bf16: return __uint_as_float(code << 16);
    case Type::tf32: return __uint_as_float(code & 0xffffe000);
    case Type::e4m3: return bits(code, 0, 7) == 0x7f ? not_a_number() : small_float(code, 4, 3);
    case Type::e5m2: return half_to_float(code << 8);
    case Type::e2m3: return small_float(code, 2, 3);
    case Type::e3m2: return small_float(code, 3, 2);
    case Type::e2m1: return small_float(code >> 2, 2, 1);
    case Type::s8: return int8_t(code);
    default: return code;
  }
}

// One of the four scales that a cell of tensor memory holds.
INLINE float scale_of(uint32_t cell, uint32_t index, Type type) {
  const uint32_t code = bits(cell, 8 * index, 8);
  if (cell == UNWRITTEN) return not_a_number();
  if (type == Type::ue4m3) return value_of(code & 0x7f, Type::e4m3);
  return code == 0xff ? not_a_number() : __uint_as_float(code ? code << 23 : 1u << 22);
}

// Which scales of a cell belong to an MMA.
struct Scales {
  Type type;
  uint32_t first, count;
};

// K values of any type but packed FP4. A sum of 32 products of bytes is exact in fp32, so integers are kept so too.
template <int K>
struct FloatRow {
  float values[K];
  float scale;

  INLINE void decode(const RowBytes& bytes, Type type) {
    constexpr int PER_WORD = K / 8, SIZE = 32 / PER_WORD;
#pragma unroll
    for (int k = 0; k < K; ++k) values[k] = value_of(bytes.words[k / PER_WORD] >> k % PER_WORD * SIZE & ~0u >> (32 - SIZE), type);
    scale = 1;
  }

  INLINE void set_scales(uint32_t cell, Scales scales) { scale = scale_of(cell, scales.first, scales.type); }

  INLINE float dot(const FloatRow& other) const {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < K; ++k) sum += values[k] * other.values[k];
    return sum * scale * other.scale;
  }
};

// 64 values of FP4 in four blocks. Doubled, each is a small integer, and dp4a multiplies four at a time.
struct Fp4Row {
  int doubled[16];
  float half_scales[4];

  INLINE void decode(const RowBytes& bytes, Type) {
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const uint32_t codes = bytes.words[at / 2] >> at % 2 * 16;
      const uint32_t positive = __byte_perm(0x03020100, 0x0c080604, codes & 0x7777);
      const uint32_t negative = __byte_perm(0xfdfeff00, 0xf4f8fafc, codes & 0x7777);
      doubled[at] = __byte_perm(positive, negative, 0x3210 | (codes & 0x8888) >> 1);
    }
  }

  INLINE void set_scales(uint32_t cell, Scales scales) {
#pragma unroll
    for (uint32_t block = 0; block < 4; ++block)
      half_scales[block] = scale_of(cell, scales.first + block * scales.count / 4, scales.type) / 2;
  }

  INLINE float dot(const Fp4Row& other) const {
    // An integer that is added to the bits of this float is added to its value, which spares a slow conversion.
    constexpr float OFFSET = 1.5f * (1 << 23);
    float sum = 0;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      int products = __float_as_uint(OFFSET);
#pragma unroll
      for (int at = 4 * block; at < 4 * block + 4; ++at) products = __dp4a(doubled[at], other.doubled[at], products);
      sum += (__uint_as_float(products) - OFFSET) * half_scales[block] * other.half_scales[block];
    }
    return sum;
  }
};
