// The 32-bit instruction descriptor, which gives an MMA's shape and types.
#pragma once

#include "numbers.cuh"

enum class Kind { f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 };

template <Kind KIND>
struct MmaDescriptor {
  static constexpr bool SCALED = KIND >= Kind::mxf8f6f4, PACKED_FP4 = KIND >= Kind::mxf4;
  static constexpr uint32_t VALUE_BYTES = KIND == Kind::tf32 ? 4 : KIND == Kind::f16 ? 2 : 1;
  static constexpr uint32_t RESERVED = PACKED_FP4 ? 0x0700104f : SCALED ? 0x8700004f : 0x20800044;
  enum Operand { A, B };

  uint32_t word;

  INLINE uint32_t m() const { return SCALED ? 128 * bits(word, 27, 2) : 16 * bits(word, 24, 5); }
  INLINE uint32_t n() const { return 8 * bits(word, 17, 6); }
  INLINE bool saturates() const { return bits(word, 3, 1); }
  INLINE bool negates() const { return bits(word, 13, 1) != bits(word, 14, 1); }
  INLINE bool mn_major(Operand operand) const { return bits(word, 15 + operand, 1); }

  INLINE Scales scales(Operand operand, uint32_t count) const {
    return {bits(word, 23, 1) ? Type::ue8m0 : Type::ue4m3, bits(word, operand == A ? 29 : 4, 2), count};
  }

  INLINE Type type(Operand operand) const {
    const uint32_t code = bits(word, 7 + 3 * operand, PACKED_FP4 && operand == B ? 2 : 3);
    if (PACKED_FP4) return code == 1 ? Type::e2m1 : Type::invalid;
    if (KIND == Kind::f16) return code == 0 ? Type::f16 : code == 1 ? Type::bf16 : Type::invalid;
    if (KIND == Kind::tf32) return code == 2 ? Type::tf32 : Type::invalid;
    if (KIND == Kind::i8) return code == 0 ? Type::u8 : code == 1 ? Type::s8 : Type::invalid;
    switch (code) {
      case 0: return Type::e4m3;
      case 1: return Type::e5m2;
      case 3: return Type::e2m3;
      case 4: return Type::e3m2;
      case 5: return Type::e2m1;
      default: return Type::invalid;
    }
  }

  // Beside 8-bit values, smaller ones lie 16 to a padded chunk in shared memory.
  INLINE uint32_t padded_bits(Operand operand) const {
    const Type own = type(operand);
    return PACKED_FP4 ? 8 : own == Type::e2m1 ? 4 : own == Type::e2m3 || own == Type::e3m2 ? 6 : 8;
  }

  INLINE Type accumulator() const {
    const uint32_t code = SCALED ? 1 : bits(word, 4, 2);
    if (KIND == Kind::i8) return code == 2 ? Type::s32 : Type::invalid;
    return code == 1 ? Type::f32 : code == 0 && KIND != Kind::tf32 ? Type::f16 : Type::invalid;
  }

  INLINE void check(uint32_t group_size, uint32_t scale_count, uint32_t site) const {
    const bool m_fits = m() == 128 * group_size || m() == 64 * group_size;
    const bool has_wide_steps = KIND == Kind::i8 && (group_size == 2 || n() > 32);
    const uint32_t n_step = (has_wide_steps ? 16 : 8) * group_size;
    if (!m_fits || n() == 0 || n() > 256 || n() % n_step) kr_fail(Fault::bad_shape, site, m(), n());
    if (type(A) == Type::invalid || type(B) == Type::invalid || accumulator() == Type::invalid)
      kr_fail(Fault::bad_type, site, word, 0);
    if (accumulator() == Type::f16 && (type(A) == Type::bf16 || type(B) == Type::bf16))
      kr_fail(Fault::bad_accumulator, site, word, 0);
    if (KIND == Kind::i8 && bits(word, 13, 2)) kr_fail(Fault::bad_negation, site, word, 0);
    if ((mn_major(A) && (PACKED_FP4 || padded_bits(A) < 8)) || (mn_major(B) && (PACKED_FP4 || padded_bits(B) < 8)))
      kr_fail(Fault::bad_transpose, site, word, 0);
    if (mn_major(B) && VALUE_BYTES == 1 && n() % (16 * group_size))
      kr_fail(Fault::bad_transposed_shape, site, n(), 16 * group_size);
    if (PACKED_FP4 && bits(word, 31, 1)) kr_fail(Fault::only_on_sm103, site, 0, 0);
    if (SCALED) {
      const Scales a = scales(A, scale_count), b = scales(B, scale_count);
      if (a.first % scale_count || b.first % scale_count || (a.type == Type::ue4m3 && scale_count != 4))
        kr_fail(Fault::bad_scales, site, word, scale_count);
    }
    if (word & RESERVED) kr_warn(Fault::reserved_bits, site, word, word & RESERVED);
  }
};
