"""One sample on a GPU: delay, flush, start event, call, end event. docs/timing.md gives the reasons."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import torch

from harness.device.base import Reading
from harness.device.driver import check, cu
from harness.device.kernels import Kernels

# Reading this many times the L2's size leaves nothing of what was there, and no dirty line.
_FLUSH_L2_MULTIPLE = 2.5
# About 20 µs, beside the 40 that the flush takes on an H100.
_CONTROL_CYCLES = 40_000


class CudaStopwatch:
    """Times calls on a GPU with CUDA events, from a cold L2 cache."""

    def __init__(self, device: torch.device) -> None:
        flush_bytes = int(_FLUSH_L2_MULTIPLE * torch.cuda.get_device_properties(device).L2_cache_size)
        self._flush_buffer = torch.empty(flush_bytes, dtype=torch.uint8, device=device)
        self._kernels = Kernels()
        self._start = check(cu.cuEventCreate(0))
        self._end = check(cu.cuEventCreate(0))

    def time(self, call: Callable[[], Any], then: Callable[[Any], None], delay_us: float) -> Reading:
        # The default stream, unless the entry has made another one current permanently.
        stream = torch.cuda.current_stream()
        handle = cu.CUstream(stream.cuda_stream)
        cu.cuCtxResetPersistingL2Cache()  # fails only on devices that cannot pin lines
        self._kernels.delay(delay_us)
        self._kernels.read(self._flush_buffer)
        check(cu.cuEventRecord(self._start, handle))
        start_ns = perf_counter_ns()
        result = call()
        host_ns = perf_counter_ns() - start_ns
        check(cu.cuEventRecord(self._end, handle))
        started_early = cu.cuEventQuery(self._start)[0] == cu.CUresult.CUDA_SUCCESS
        with torch.cuda.stream(stream):
            then(result)
        check(cu.cuCtxSynchronize())
        time_ms = check(cu.cuEventElapsedTime(self._start, self._end))
        return Reading(time_ms * 1000, host_ns / 1000, started_early)

    def read(self, buffer: torch.Tensor) -> None:
        self._kernels.read(buffer)

    def launch_empty(self) -> None:
        self._kernels.empty()

    def control(self) -> None:
        self._kernels.read(self._flush_buffer)
        self._kernels.spin(_CONTROL_CYCLES)
