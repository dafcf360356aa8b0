"""GPU memory shared between processes.

Blocks come from the driver's virtual-memory API and not from torch, whose IPC would export a whole
allocator segment with the judge's expected outputs in it. A block can also be mapped many times, so
each shape gets addresses of its own without taking memory of its own.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import torch

from harness.device.driver import check, cu

_DESCRIPTOR = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


class CudaMemory:
    """Allocates and maps shareable blocks of one GPU's memory."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._properties = cu.CUmemAllocationProp()
        self._properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._properties.requestedHandleTypes = _DESCRIPTOR
        self._access = cu.CUmemAccessDesc()
        self._access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (self._properties.location, self._access.location):
            location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            location.id = index

    def create(self, nbytes: int) -> int:
        handle = check(cu.cuMemCreate(self._whole_pages(nbytes), self._properties, 0))
        try:
            return int(check(cu.cuMemExportToShareableHandle(handle, _DESCRIPTOR, 0)))
        finally:
            cu.cuMemRelease(handle)  # the descriptor keeps the block alive

    @contextmanager
    def map(self, descriptor: int, nbytes: int) -> Iterator[torch.Tensor]:
        size = self._whole_pages(nbytes)
        with ExitStack() as undo:
            handle = check(cu.cuMemImportFromShareableHandle(descriptor, _DESCRIPTOR))
            undo.callback(cu.cuMemRelease, handle)
            address = check(cu.cuMemAddressReserve(size, 0, 0, 0))
            undo.callback(cu.cuMemAddressFree, address, size)
            check(cu.cuMemMap(address, size, 0, handle, 0))
            undo.callback(cu.cuMemUnmap, address, size)
            check(cu.cuMemSetAccess(address, size, [self._access], 1))
            undo.callback(cu.cuCtxSynchronize)
            interface = {"shape": (nbytes,), "typestr": "|u1", "data": (int(address), False), "version": 2}
            block = SimpleNamespace(__cuda_array_interface__=interface)
            yield torch.as_tensor(block, device=torch.device("cuda", self._index))

    def _whole_pages(self, nbytes: int) -> int:
        option = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        page: int = check(cu.cuMemGetAllocationGranularity(self._properties, option))
        return nbytes + -nbytes % page
