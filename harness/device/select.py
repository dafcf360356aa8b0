"""Chooses the device that `--device` names."""

import torch

from harness.device.base import Device
from harness.device.cpu import CpuDevice
from harness.errors import UsageError


def select_device(name: str) -> Device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CpuDevice()
    if not torch.cuda.is_available():
        cause = "torch finds no GPU" if torch.version.cuda else "this is a CPU build of torch"
        raise UsageError(f"--device {name}: {cause}; use --device cpu")
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise UsageError(f"--device {name}: the GPUs here are numbered 0 to {count - 1}")

    from harness.device.cuda import CudaDevice  # needs the CUDA driver

    return CudaDevice(index)
