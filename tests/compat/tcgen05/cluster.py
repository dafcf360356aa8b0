"""A cluster of CTAs on the CPU, in which a test plays one thread at a time."""

import ctypes
import struct

import numpy as np

from harness.compat.tcgen05.faults import faults_in

NO_MULTICAST, SITE, BARRIER = 2**32 - 1, 7, 0x408
A_START, B_START, SFA, SFB, A_COLUMN = 0x1000, 0x8000, 256, 272, 288


class Cluster:
    def __init__(self, library, size, columns=512):
        library.reset()
        self.library, self.size = library, size
        self.machine = np.ctypeslib.as_array((ctypes.c_uint32 * 13).in_dll(library, "machine"))
        self.shared = np.ctypeslib.as_array((ctypes.c_uint8 * (4 << 17)).in_dll(library, "shared")).reshape(
            4, -1
        )
        self.machine[1], self.shared[:] = size, 0
        for rank in range(size):
            self.call("enter", SITE, rank=rank)
            self.call("alloc", 0x400, columns, SITE, rank=rank)

    def call(self, name, *arguments, rank=0, thread=0):
        self.machine[[0, 2]] = rank, thread
        numbers = [it.ctypes.data if isinstance(it, np.ndarray) else it for it in arguments]
        return self.library.call(getattr(self.library, f"kr_{name}"), (ctypes.c_uint64 * 7)(*numbers))

    def cells(self, rank=0):
        """Tensor memory, by lane and column."""
        return np.ctypeslib.as_array(self.library.cells_of(rank), (512, 128)).T

    @property
    def faults(self):
        return [*faults_in(bytes((ctypes.c_uint8 * 4096).in_dll(self.library, "page")))]

    def mma(self, kind, a, b, descriptor, accumulate=0, d=0, shift=0, scale_count=4, disabled=(0,) * 8):
        words = (self.size, a < 2**32, d, descriptor, accumulate, shift, SFA, SFB, scale_count, *disabled)
        operands = np.frombuffer(struct.pack("2Q17I4x", a, b, *words), np.uint64)
        return self.call(f"mma_{kind}", operands, SITE)

    def load(self, address, registers=1, thread=0, rank=0):
        values = np.zeros(registers, np.uint32)
        self.call("ld", values, registers, address, 0, 0, 0, SITE, thread=thread, rank=rank)
        return values.view(np.float32)


def descriptor(start, leading=16, stride=128, mode=0):
    return start // 16 | leading // 16 << 16 | stride // 16 << 32 | 1 << 46 | mode << 61


# fp16 operands and fp32 sums, with M=128 and N=16.
PLAIN = 1 << 4 | 2 << 17 | 8 << 24
ONES = descriptor(A_START)
