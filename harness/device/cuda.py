"""A CUDA GPU as a device."""

import os

import pynvml
import torch

from harness.device.base import Memory, Stopwatch
from harness.device.cpu import HostMemory
from harness.device.cuda_memory import CudaMemory
from harness.device.cuda_stopwatch import CudaStopwatch


class CudaDevice:
    def __init__(self, index: int) -> None:
        properties = torch.cuda.get_device_properties(index)
        self.kind = "cuda"
        self.model: str = properties.name
        self.unit = f"GPU-{properties.uuid}"
        self.torch_device = torch.device("cuda", index)
        self.capability: tuple[int, int] | None = (properties.major, properties.minor)
        self.memory: dict[str, Memory] = {"cuda": CudaMemory(index), "cpu": HostMemory()}

    def start(self) -> Stopwatch:
        torch.cuda.set_device(self.torch_device)
        return CudaStopwatch(self.torch_device)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.torch_device)

    def worker_environment(self) -> dict[str, str]:
        index = self.torch_device.index
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return {"CUDA_VISIBLE_DEVICES": visible.split(",")[index] if visible else str(index)}

    def versions(self) -> dict[str, str]:
        try:
            pynvml.nvmlInit()
            driver = str(pynvml.nvmlSystemGetDriverVersion())
        except pynvml.NVMLError:
            driver = "unknown"
        return {"driver": driver, "cuda": str(torch.version.cuda)}
