// Blackwell's tensor cores in software, for Hopper. lowering.py turns each instruction into a call of a kr_ function.
//
// Whatever is asynchronous on a B200 is finished before the thread that asks for it goes on. Tensor memory is kept
// in global memory. Each operation begins with a fence and ends with one, since the two CTAs of a pair share it.

#include "hopper.cuh"

#include "barriers.cuh"
#include "bulk_stores.cuh"
#include "copies.cuh"
#include "loads_and_stores.cuh"
#include "mma.cuh"
#include "tensor_maps.cuh"
