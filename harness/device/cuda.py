"""A CUDA GPU as a device."""

import functools
import math
import os
from contextlib import suppress
from typing import Any

import torch

from harness.compat.targets import Target
from harness.device import nvml
from harness.device.base import Memory, Peaks, Stopwatch
from harness.device.cpu import HostMemory
from harness.device.cuda_gate import CudaGate
from harness.device.cuda_memory import CudaMemory
from harness.device.cuda_stopwatch import CudaStopwatch
from harness.device.driver import check, cu
from harness.device.gate import HostGate
from harness.device.requirements import require_kernels, require_sharing
from harness.model.device_kind import CUDA

# The judge's own context and libraries, which torch's allocator does not count.
_CONTEXT_BYTES = 1 << 30
# A cache that takes less than this share of the card's memory is in no one's way.
_LARGE_CACHE_SHARE = 0.05
# Operations per clock on one multiprocessor's fastest unit, with sparsity, so that no honest entry can
# exceed them: 8-bit on Hopper (4-bit before it), and FP4 on the fastest Blackwell.
_OPERATIONS_PER_CLOCK = {"to Hopper": 16_384, "later": 65_536}


class CudaDevice:
    """The `Device` for running entries on one NVIDIA GPU."""

    def __init__(self, index: int) -> None:
        properties = torch.cuda.get_device_properties(index)
        require_sharing(properties.name, functools.partial(_attribute, index))
        self.traits = CUDA
        self.kind = CUDA.name
        self.model: str = properties.name
        self.unit = f"GPU-{properties.uuid}"
        self.torch_device = torch.device("cuda", index)
        self.target: Target | None = Target.of((properties.major, properties.minor))
        require_kernels(self.model, self.target, torch.cuda.get_arch_list())
        self.memory: dict[str, Memory] = {"cuda": CudaMemory(index), "cpu": HostMemory()}
        self.memory_bytes: int = properties.total_memory
        self.peaks = _peaks(index, properties.major)
        self._released_bytes = 0
        self._peak_before_refill_bytes = 0

    def start(self) -> Stopwatch:
        torch.cuda.set_device(self.torch_device)
        return CudaStopwatch(self.torch_device)

    def gate(self, descriptor: int) -> HostGate:
        return CudaGate(descriptor)

    def synchronize(self) -> None:
        check(cu.cuCtxSynchronize())

    def finish_work(self) -> bool:
        with suppress(RuntimeError):  # a kernel has faulted, which the entry's own call will report
            # Synchronising would break a graph that is being captured.
            return not torch.cuda.is_current_stream_capturing() and self.works()
        return False

    def works(self) -> bool:
        unused = cu.CUresult.CUDA_ERROR_INVALID_CONTEXT
        return cu.cuCtxSynchronize()[0] in (cu.CUresult.CUDA_SUCCESS, unused)

    def release_cache(self, only_if_large: bool = False) -> None:
        reserved = torch.cuda.memory_reserved(self.torch_device)
        idle = reserved - torch.cuda.memory_allocated(self.torch_device)
        self._released_bytes = 0
        if not only_if_large or idle > _LARGE_CACHE_SHARE * self.memory_bytes:
            torch.cuda.empty_cache()
            self._released_bytes = reserved - torch.cuda.memory_reserved(self.torch_device)

    def refill_cache(self) -> None:
        if not self._released_bytes:
            return
        self._peak_before_refill_bytes = self.peak_bytes()
        # torch cuts large tensors from any large block that it has cached, and small ones from a small block.
        with suppress(torch.OutOfMemoryError):
            for nbytes in (1, self._released_bytes):
                torch.empty(nbytes, dtype=torch.uint8, device=self.torch_device)
        self._released_bytes = 0
        torch.cuda.reset_peak_memory_stats(self.torch_device)

    def release_workspaces(self) -> None:
        torch._C._cuda_clearCublasWorkspaces()

    def forget_peak(self) -> None:
        self._peak_before_refill_bytes = 0
        torch.cuda.reset_peak_memory_stats(self.torch_device)

    def peak_bytes(self) -> int:
        return max(self._peak_before_refill_bytes, torch.cuda.max_memory_allocated(self.torch_device))

    def fits_peak(self) -> bool:
        counts = torch.cuda.memory_stats_as_nested_dict(self.torch_device)
        lacking = counts["allocated_bytes"]["all"]["peak"] - counts["reserved_bytes"]["all"]["current"]
        return bool(lacking <= 0 or lacking + _CONTEXT_BYTES < torch.cuda.mem_get_info(self.torch_device)[0])

    def worker_environment(self) -> dict[str, str]:
        index = self.torch_device.index
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return {"CUDA_VISIBLE_DEVICES": visible.split(",")[index] if visible else str(index)}

    def versions(self) -> dict[str, str]:
        return {"driver": nvml.driver_version(), "cuda": str(torch.version.cuda)}

    def conditions(self, idle_workers: int) -> dict[str, Any]:
        free, total = torch.cuda.mem_get_info(self.torch_device)
        own_contexts = 1 + idle_workers
        own = torch.cuda.memory_reserved(self.torch_device) + own_contexts * _CONTEXT_BYTES
        others = max(0, total - free - own)
        return nvml.conditions(self.unit, own_contexts) | {"others_memory_share": round(others / total, 3)}


def _attribute(index: int, name: str) -> int:
    key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(check(cu.cuDeviceGetAttribute(key, check(cu.cuDeviceGet(index)))))


def _peaks(index: int, major: int) -> Peaks:
    def attribute(name: str) -> float:
        # A chip that shares the host's memory reports none of its own, and then nothing is ruled out.
        return _attribute(index, name) or math.inf

    # Clocks are in kHz, and memory moves data on both edges.
    per_clock = _OPERATIONS_PER_CLOCK["to Hopper" if major <= 9 else "later"]
    return Peaks(
        bytes_a_us=2 * attribute("MEMORY_CLOCK_RATE") / 1000 * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8,
        operations_a_us=per_clock * attribute("CLOCK_RATE") / 1000 * attribute("MULTIPROCESSOR_COUNT"),
    )
