"""`doctor`'s five probes, and five that launch in other ways."""

import functools

import torch
import triton
import triton.language as tl

from harness.device.kernels import Kernels
from harness.device.probes import launch_probe

# About 2 µs on Hopper.
SHORT_SPIN_CYCLES = 4000
BLOCK = 8192

kernels = Kernels()


@triton.jit
def add_one(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, tl.load(source + places) + 1)


def spins(count: int) -> None:
    for _ in range(count):
        kernels.spin(SHORT_SPIN_CYCLES)


@functools.cache
def graph_of_spins() -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        spins(5)
    return graph


@functools.cache
def target(nbytes: int) -> torch.Tensor:
    return torch.empty(nbytes, dtype=torch.uint8, device="cuda")


def custom_kernel(data: tuple[str, torch.Tensor, torch.Tensor]) -> torch.Tensor:
    name, buffer, token = data
    if name == "two kernels":
        kernels.read(buffer)
        spins(1)
    elif name == "ten kernels":
        spins(10)
    elif name == "graph":
        graph_of_spins().replay()
    elif name == "copy":
        target(len(buffer)).copy_(buffer)
    elif name == "Triton":
        add_one[(len(buffer) // BLOCK,)](buffer, target(len(buffer)), BLOCK)
    else:
        launch_probe(kernels, name, buffer)
    return token
