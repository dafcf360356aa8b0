// Copies one box of a 3-D tensor into shared memory, and writes out all that shared memory then holds.
#include <cuda.h>
#include <stdint.h>

constexpr int BYTES = 16384;

// With cta_group::2 the runtime makes the copy, and without it Hopper's engine does, if it knows the type.
__global__ void copy(const __grid_constant__ CUtensorMap map, int3 corner, int box_bytes, int in_pair, int store, uint8_t* out) {
  __shared__ alignas(1024) uint8_t tile[BYTES];
  __shared__ uint64_t barrier;
  const uint32_t to = __cvta_generic_to_shared(tile) + 128, signal = __cvta_generic_to_shared(&barrier);
  for (uint8_t& byte : tile) byte = 0xee;
  asm volatile("tcgen05.fence::before_thread_sync; mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(signal), "r"(box_bytes) : "memory");
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %6, 0;"
               "@p cp.async.bulk.tensor.3d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];"
               "@!p cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];"
               "again: mbarrier.try_wait.parity.shared.b64 p, [%2], 0; @!p bra again; }"
               ::"r"(to), "l"(&map), "r"(signal), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(in_pair) : "memory");
  if (store)  // one plane further on
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"r"(to), "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z + 1) : "memory");
  for (int at = 0; at < BYTES; ++at) out[at] = tile[at];
}

// The tensor has 4 planes of 20 rows of 256 bytes.
extern "C" int copy_box(void* tensor, uint8_t* out, int type, int value_bits, int swizzle, int width, int rows, int planes,
                        int row_step, int x, int y, int z, int in_pair, int store) {
  CUtensorMap map;
  const cuuint64_t sizes[] = {cuuint64_t(2048 / value_bits), 20, 4}, strides[] = {256, 20 * 256};
  const cuuint32_t box[] = {cuuint32_t(width), cuuint32_t(rows), cuuint32_t(planes)}, steps[] = {1, cuuint32_t(row_step), 1};
  const CUresult status = cuTensorMapEncodeTiled(&map, CUtensorMapDataType(type), 3, tensor, sizes, strides, box, steps,
                                                 {}, CUtensorMapSwizzle(swizzle), {}, {});
  const int box_bytes = width * value_bits / 8 * ((rows + row_step - 1) / row_step) * planes;
  if (status == CUDA_SUCCESS) copy<<<1, 1>>>(map, {x, y, z}, box_bytes, in_pair, store, out);
  return status;
}
