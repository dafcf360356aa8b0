"""Fakes enough of a GPU for an entry to reach its builds on a machine, or in a process, that has none."""

import re
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch
from torch.overrides import TorchFunctionMode

from harness.compat.targets import Target

_NO_OP_FUNCTIONS = (
    *("init", "synchronize", "set_device", "device", "empty_cache", "manual_seed", "manual_seed_all"),
    *("Stream", "stream", "set_stream", "current_stream", "default_stream", "Event", "CUDAGraph", "graph"),
)
# A B200's properties: the defaults when this machine has no card of the target's kind.
_PROPERTIES = {
    "name": "NVIDIA B200",
    "multi_processor_count": 148,
    "total_memory": 180 << 30,
    "L2_cache_size": 126 << 20,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_multiprocessor": 228 << 10,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 65536,
    "warp_size": 32,
    "clock_rate": 1_965_000,
}


def properties_of(device: torch.device) -> dict[str, Any]:
    """Read a real card's properties for the fake GPU, since entries put them into sources and flags."""
    real = torch.cuda.get_device_properties(device)
    return {name: getattr(real, name) for name in _PROPERTIES if hasattr(real, name)}


def fake_gpu(gpu: Target, known: Mapping[str, Any], cuda_version: str) -> None:
    """Patch torch to answer as if it had `gpu`. Its tensors need `RedirectToCpu` too."""
    major, minor = gpu.capability
    properties = SimpleNamespace(**{**_PROPERTIES, **known}, major=major, minor=minor)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": gpu.capability,
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "get_arch_list": [f"sm_{major}{minor}"],
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, MagicMock(return_value=answer))
    for name in _NO_OP_FUNCTIONS:
        setattr(torch.cuda, name, MagicMock())
    for stream in (torch.cuda.Stream, torch.cuda.current_stream, torch.cuda.default_stream):
        stream().cuda_stream = 0
    torch.version.cuda = torch.version.cuda or cuda_version
    torch.set_default_device = MagicMock()
    torch.Generator = _CpuGenerator  # type: ignore[misc]


class _CpuGenerator(torch.Generator):
    """A generator on the CPU, whatever device is asked for."""

    def __new__(cls, device: object = None) -> "_CpuGenerator":
        return super().__new__(cls)


class RedirectToCpu(TorchFunctionMode):
    """A mode in which every tensor is made on the CPU, and says that it is on the GPU."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if getattr(func, "__self__", None) is torch.Tensor.is_cuda:
            return True
        if getattr(func, "__self__", None) is torch.Tensor.device:
            return torch.device("cuda", 0)
        if func is torch.Tensor.to:
            args = ["cpu" if _is_gpu(argument) else argument for argument in args]
        kwargs = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        if _is_gpu(kwargs.get("device")):
            kwargs["device"] = "cpu"
        return func(*args, **kwargs)


def _is_gpu(device: object) -> bool:
    named = isinstance(device, str | torch.device) and re.match("cuda", str(device))
    return bool(named) or type(device) is int
