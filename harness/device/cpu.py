"""The CPU as a device: shared memory and a host clock."""

import ctypes
import hashlib
import mmap
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch

from harness.common import machine
from harness.common.memory_files import memory_file, seal_size
from harness.compat.targets import Target
from harness.device.base import Memory, Peaks, Reading, Stopwatch
from harness.device.gate import HostGate
from harness.model.device_kind import CPU

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


class HostMemory:
    """Host memory shared between processes, as sealed memfd files."""

    def create(self, nbytes: int) -> int:
        descriptor = memory_file("kernelrank")
        os.ftruncate(descriptor, nbytes)
        # A worker that could shrink the block would make the judge's next access a SIGBUS.
        seal_size(descriptor)
        return descriptor

    @contextmanager
    def map(self, descriptor: int, nbytes: int) -> Iterator[torch.Tensor]:
        # The tensor owns the mapping, which ends with its last view.
        yield torch.frombuffer(mmap.mmap(descriptor, nbytes), dtype=torch.uint8)


class HostStopwatch:
    """Times calls on the CPU with the host's clock."""

    def __init__(self) -> None:
        self._control_bytes = bytes(64 << 10)

    def read(self, buffer: torch.Tensor) -> None:
        buffer.view(torch.int64).sum()

    def launch_empty(self) -> None:
        """Do nothing: a CPU has no launches."""

    def control(self) -> None:
        hashlib.blake2b(self._control_bytes)

    def time(self, call: Callable[[], Any], then: Callable[[Any], None], delay_us: float) -> Reading:
        start_ns = perf_counter_ns()
        result = call()
        time_us = (perf_counter_ns() - start_ns) / 1000
        then(result)
        return Reading(time_us, time_us, host_counted=False)


class CpuDevice:
    """The `Device` for running entries on the CPU."""

    def __init__(self) -> None:
        self.traits = CPU
        self.kind = CPU.name
        self.unit = "cpu"
        self.model = f"cpu ({_processor()})"
        self.torch_device = torch.device("cpu")
        self.target: Target | None = None
        self.memory: dict[str, Memory] = {"cpu": HostMemory()}
        self.memory_bytes = machine.container_bytes() or machine.physical_bytes()
        # There is no datasheet to ask, so these are beyond any CPU at the small shapes.
        self.peaks = Peaks(bytes_a_us=2e6, operations_a_us=1e9)

    def start(self) -> Stopwatch:
        # Idle OpenMP threads spin, and the judge's would take the cores that an entry is timed on.
        torch.set_num_threads(1)
        _keep_freed_memory()
        return HostStopwatch()

    def gate(self, descriptor: int) -> HostGate:
        return HostGate(descriptor)

    def synchronize(self) -> None:
        """Do nothing: a CPU operation is done when it returns."""

    def finish_work(self) -> bool:
        return True

    def works(self) -> bool:
        return True

    def release_cache(self, only_if_large: bool = False) -> None:
        """Do nothing: the heap reuses freed memory at any size."""

    def refill_cache(self) -> None:
        """Do nothing: none was released."""

    def release_workspaces(self) -> None:
        """Do nothing: torch keeps none."""

    def forget_peak(self) -> None:
        """Do nothing: no process holds on to a large block that it has freed."""

    def peak_bytes(self) -> int | None:
        return None

    def fits_peak(self) -> bool:
        return True

    def worker_environment(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ""}

    def versions(self) -> dict[str, str]:
        return {}

    def conditions(self, idle_workers: int) -> dict[str, Any]:
        return {}


def _keep_freed_memory() -> None:
    """Make malloc keep freed memory, as torch's allocator does on a GPU.

    Otherwise page faults, which come and go with the layout of the heap, are a large part of a PyTorch
    entry's time.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc allows
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _processor() -> str:
    found = re.search(r"^model name\s*:(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(re.sub(r"\((R|TM)\)", "", found[1]).split()) if found else platform.machine()
