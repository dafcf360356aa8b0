"""Launching the kernels of kernels.ptx on torch's current stream."""

import ctypes
from pathlib import Path

import torch

from harness.device.driver import check, cu

_READ_THREADS = 512
_READ_BLOCK_BYTES = 16 * _READ_THREADS


class Kernels:
    """The harness's own small GPU kernels. Creating this needs a current CUDA context."""

    def __init__(self) -> None:
        module = check(cu.cuModuleLoadData(Path(__file__).with_suffix(".ptx").read_bytes() + b"\0"))
        self._functions = {
            name: check(cu.cuModuleGetFunction(module, f"kernelrank_{name}".encode()))
            for name in ("delay", "read", "spin", "empty")
        }

    def delay(self, time_us: float) -> None:
        self._launch("delay", 1, 1, int(time_us * 1000))

    def read(self, buffer: torch.Tensor) -> None:
        """Read `buffer` in whole blocks of 8 KB, so a little at the end may be left unread."""
        self._launch("read", buffer.nbytes // _READ_BLOCK_BYTES, _READ_THREADS, buffer.data_ptr())

    def spin(self, cycles: int) -> None:
        self._launch("spin", 1, 1, cycles)

    def empty(self) -> None:
        self._launch("empty", 1, 1, 0)

    def _launch(self, name: str, blocks: int, threads: int, argument: int) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        arguments = ((argument,), (ctypes.c_uint64,))
        check(cu.cuLaunchKernel(self._functions[name], blocks, 1, 1, threads, 1, 1, 0, stream, arguments, 0))
