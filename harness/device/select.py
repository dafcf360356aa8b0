"""Chooses the device that `--device` names."""

import torch

from harness.common import machine
from harness.common.errors import UsageError
from harness.device.base import Device
from harness.device.cpu import CpuDevice

# The judge and a worker take about half of this, and nvcc on torch's headers more than all of it.
_LITTLE_MEMORY_BYTES = 4e9


def select_device(name: str) -> Device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CpuDevice()
    if not torch.cuda.is_available():
        cause = machine.why_no_gpu(torch.version.cuda)
        if cause:
            raise UsageError(f"--device {name}: this machine's GPU cannot be used: {cause}")
        cause = "torch finds no GPU" if torch.version.cuda else "this is a CPU build of torch"
        raise UsageError(f"--device {name}: {cause}; use --device cpu")
    index = int(name.partition(":")[2] or 0)
    count = torch.cuda.device_count()
    if index >= count:
        raise UsageError(f"--device {name}: the GPUs here are numbered 0 to {count - 1}")

    from harness.device.cuda import CudaDevice  # needs the CUDA driver

    return CudaDevice(index)


def cautions(name: str, device: Device) -> list[str]:
    """What someone who asked for `--device name` should know before anything is judged on `device`."""
    found = []
    fell_back_on_cpu = name == "auto" and not device.traits.is_gpu
    cause = machine.why_no_gpu(torch.version.cuda) if fell_back_on_cpu else ""
    if cause:
        found.append(f"Judging on the CPU, since this machine's GPU cannot be used: {cause}.")
    limit = machine.container_bytes()
    if limit and limit < _LITTLE_MEMORY_BYTES:
        cure = f"give it {_LITTLE_MEMORY_BYTES / 1e9:g} GB or more"
        found.append(f"This container has {limit / 1e9:.1f} GB of memory, so entries may be killed; {cure}.")
    return found
