// cuTensorMapEncodeTiled with Blackwell's types and swizzles, which Hopper's driver refuses.
// The linker's --wrap puts these functions in place of the driver's, and of each way to look it up.

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

#include "tensor_map_fields.h"

extern "C" CUresult __wrap_cuTensorMapEncodeTiled(
    CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* sizes,
    const cuuint64_t* strides, const cuuint32_t* box, const cuuint32_t* steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  static const auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuTensorMapEncodeTiled"));
  const bool is_packed = type == CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B;
  const bool is_padded = type == CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B || type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
  const uint32_t atom = swizzle > CU_TENSOR_MAP_SWIZZLE_128B ? swizzle - CU_TENSOR_MAP_SWIZZLE_128B : 0;
  if (rank < 1 || rank > 5 || !sizes || !box || atom > map_field::ATOM_64) return CUDA_ERROR_INVALID_VALUE;
  if (is_packed && (sizes[0] % 2 || box[0] % 2 || box[0] > 256)) return CUDA_ERROR_INVALID_VALUE;
  if (is_padded && (sizes[0] % 128 || box[0] != 128)) return CUDA_ERROR_INVALID_VALUE;

  // The driver checks and encodes the same tensor as bytes. Then the fields that differ are written over.
  cuuint64_t byte_sizes[5];
  cuuint32_t byte_box[5];
  memcpy(byte_sizes, sizes, rank * sizeof *sizes);
  memcpy(byte_box, box, rank * sizeof *box);
  if (is_packed || is_padded) byte_sizes[0] /= 2;
  if (is_packed) byte_box[0] /= 2;
  const CUresult result = encode(map, is_packed || is_padded ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : type, rank, address, byte_sizes,
                                 strides, byte_box, steps, interleave, atom ? CU_TENSOR_MAP_SWIZZLE_128B : swizzle, promotion, fill);
  if (result != CUDA_SUCCESS) return result;

  uint32_t words[map_field::WORDS];
  memcpy(words, map, sizeof words);
  words[map_field::FORMAT] |= atom << map_field::ATOM;
  if (is_packed || is_padded) {
    words[map_field::FORMAT] |= (map_field::PACKED_4 + (type - CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B)) << map_field::TYPE;
    words[map_field::SIZES] = sizes[0] - 1;
    reinterpret_cast<uint8_t*>(words)[map_field::BOX_BYTE] = box[0] - 1;
  }
  memcpy(map, words, sizeof words);
  return CUDA_SUCCESS;
}

// Each look-up takes a name and a place for the function, and then up to three integers or pointers.
// The real ones are weak, since an entry need not link with the library that has them.
#define WRAP_LOOK_UP(look_up)                                                                                    \
  extern "C" __attribute__((weak)) int __real_##look_up(const char*, void**, uint64_t, uint64_t, uint64_t);      \
  extern "C" int __wrap_##look_up(const char* name, void** function, uint64_t a, uint64_t b, uint64_t c) {       \
    const int status = __real_##look_up(name, function, a, b, c);                                                \
    if (status == 0 && strcmp(name, "cuTensorMapEncodeTiled") == 0)                                              \
      *function = reinterpret_cast<void*>(__wrap_cuTensorMapEncodeTiled);                                        \
    return status;                                                                                               \
  }
WRAP_LOOK_UP(cudaGetDriverEntryPoint)
WRAP_LOOK_UP(cudaGetDriverEntryPoint_ptsz)
WRAP_LOOK_UP(cudaGetDriverEntryPointByVersion)
WRAP_LOOK_UP(cudaGetDriverEntryPointByVersion_ptsz)
WRAP_LOOK_UP(cuGetProcAddress_v2)
