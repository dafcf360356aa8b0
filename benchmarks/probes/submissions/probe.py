import torch

from harness.device.kernels import Kernels
from harness.device.probes import launch_probe

kernels = Kernels()


def custom_kernel(data: tuple[str, torch.Tensor, torch.Tensor]) -> torch.Tensor:
    name, buffer, token = data
    launch_probe(kernels, name, buffer)
    return token
