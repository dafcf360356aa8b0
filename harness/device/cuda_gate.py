"""The gate on a GPU, where CUDA streams wait on the flags and write them."""

import ctypes
import time
import weakref

import torch

from harness.device.driver import check, cu
from harness.device.gate import (
    DONE_OFFSET,
    GATE_BYTES,
    GO_OFFSET,
    HEAD_START_US,
    POLL_NS,
    HostGate,
    Pace,
    Step,
)
from harness.device.kernels import Kernels

_WHEN_EQUAL = int(cu.CUstreamWaitValue_flags.CU_STREAM_WAIT_VALUE_EQ)


class CudaGate(HostGate):
    """A gate that times a round with CUDA events, and can hold back queued calls until it opens."""

    paces = (Pace.QUEUED, Pace.BLOCKING, Pace.STEPPED)

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        page = ctypes.addressof(self._go) - GO_OFFSET
        check(cu.cuMemHostRegister(page, GATE_BYTES, cu.CU_MEMHOSTREGISTER_DEVICEMAP))
        # Unregister the page, or a later gate could not be registered at the same address.
        weakref.finalize(self, cu.cuMemHostUnregister, page).atexit = False
        self._address = int(check(cu.cuMemHostGetDevicePointer(page, 0)))
        self._kernels = Kernels()
        self._start = check(cu.cuEventCreate(0))
        self._end = check(cu.cuEventCreate(0))
        self._held_stream: int | None = None

    def time_round_us(self, pace: Pace, copy_in: Step, wait: Step, copy_out: Step) -> float:
        stream = _stream()
        try:
            self._kernels.delay(HEAD_START_US)
            check(cu.cuEventRecord(self._start, stream))
            copy_in()
            self._set_flag(GO_OFFSET, stream)
            if pace is Pace.BLOCKING:
                self._poll_until_done()
            if not self._done.value:
                self._wait_for_flag(DONE_OFFSET, stream)
            copy_out()
            check(cu.cuEventRecord(self._end, stream))
            wait()
        finally:
            # A worker that failed, or lied, never set its flag, so set it here to unblock the stream.
            while cu.cuStreamQuery(stream)[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
                self._done.value = 1
        return float(check(cu.cuEventElapsedTime(self._start, self._end))) * 1000

    def hold_stream(self) -> None:
        self._held_stream = _stream()
        self._wait_for_flag(GO_OFFSET, self._held_stream)

    def signal_done(self) -> None:
        # Asking torch for the stream takes up to 30 µs, which would count in a blocking round.
        stream = _stream() if self._held_stream is None else self._held_stream
        self._held_stream = None
        self._set_flag(DONE_OFFSET, stream)

    def _poll_until_done(self) -> None:
        """Watch the flag from the host, for as long as a switch of contexts would show in the round.

        A stream that waited for it would be given the GPU whenever the entry left that idle.
        """
        deadline_ns = time.perf_counter_ns() + POLL_NS
        while not self._done.value and time.perf_counter_ns() < deadline_ns:
            pass

    def _wait_for_flag(self, offset: int, stream: int) -> None:
        check(cu.cuStreamWaitValue32(stream, self._address + offset, 1, _WHEN_EQUAL))

    def _set_flag(self, offset: int, stream: int) -> None:
        check(cu.cuStreamWriteValue32(stream, self._address + offset, 1, 0))


def _stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)
