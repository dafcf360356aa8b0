// The fields of a tensor map. NVIDIA does not document them, but ptxas turns each tensormap.replace into plain
// stores, which show where they lie. They are the same for sm_90a and sm_100a; Blackwell only has more values.
#pragma once

#include <stdint.h>

namespace map_field {

// Indices of 32-bit words. Sizes, steps and the rank are stored less one, and strides in units of 16 bytes.
constexpr int ADDRESS = 0, FORMAT = 2, STRIDES = 3, STRIDE_TOPS = 7, SIZES = 8, STEPS = 13, WORDS = 15;
// The box has a byte for each dimension, from this one on.
constexpr int BOX_BYTE = 55;

// Bits of the FORMAT word.
constexpr int RANK = 4, TYPE = 7, INTERLEAVE = 11, SWIZZLE = 13, FILL_NAN = 15, ROUND_TO_TF32 = 16, ATOM = 19;

// Blackwell's values of TYPE: FP4 with no gaps, and 16 values of 4 or 6 bits padded to 16 bytes.
constexpr uint32_t PACKED_4 = 11, PADDED_4 = 12, PADDED_6 = 13;
// Blackwell's values of ATOM, for the 128-byte swizzle.
constexpr uint32_t ATOM_32 = 1, ATOM_32_FLIPPED = 2, ATOM_64 = 3;

}  // namespace map_field
