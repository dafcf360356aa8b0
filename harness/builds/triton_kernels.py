"""Hooks into Triton's compiler: to free the GPU while it works, or to compile for one that is not there."""

import dataclasses
import importlib
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

from harness.builds.extensions import Listener
from harness.builds.resources import assembled
from harness.compat.targets import Target

# The most shared memory that a block may have, by the major version; 99 KB on the others.
_MOST_SHARED_KB = {8: 163, 9: 227, 10: 227, 11: 227}
_TENSOR_MEMORY_COLUMNS = 512


def announce_triton_builds(compiling: Callable[[str], AbstractContextManager[None]]) -> None:
    """Have each kernel that this process compiles, Inductor's too, do so inside `compiling`."""
    triton: Any = importlib.import_module("triton")
    original = triton.compile
    process = os.getpid()

    def announced(source: Any, *args: Any, **kwargs: Any) -> Any:
        name = str(getattr(source, "name", "a Triton kernel"))
        with compiling(name) if os.getpid() == process else nullcontext():
            return original(source, *args, **kwargs)

    triton.compile = triton.compiler.compile = announced


def compile_triton_only(gpu: Target, listener: Listener) -> None:
    """Patch Triton so that a launch only compiles, and tell `listener` of each kernel."""
    triton = importlib.import_module("triton")
    nvidia = importlib.import_module("triton.backends.nvidia.compiler")
    target = nvidia.GPUTarget("cuda", 10 * gpu.capability[0] + gpu.capability[1], 32)
    answers: dict[str, Any] = {
        "get_current_target": lambda: target,
        "get_current_device": lambda: 0,
        "get_current_stream": lambda *device: 0,
        "get_benchmarker": lambda: _call_once,
    }
    triton.runtime.driver.set_active(SimpleNamespace(**answers))
    launch = triton.JITFunction.run
    reported = set()
    takes_arch = bool(inspect.signature(nvidia.get_ptxas).parameters)  # from Triton 3.6
    ptxas = (nvidia.get_ptxas(target.arch) if takes_arch else nvidia.get_ptxas()).path
    assembled_for = str(Target.of(gpu.capability))  # Triton writes for sm_90a where sm_90 was asked for
    most_shared_bytes = _MOST_SHARED_KB.get(gpu.capability[0], 99) << 10

    def compile_in_place(function: Any, *args: Any, **kwargs: Any) -> Any:
        kernel = launch(function, *args, **kwargs | {"warmup": True})
        shared_bytes = kernel.metadata.shared
        columns = getattr(kernel.metadata, "tmem_size", None) or 0
        # Triton checks these only as it loads a kernel. An autotuner passes over the one that fails them.
        if shared_bytes > most_shared_bytes:
            raise triton.OutOfResources(shared_bytes, most_shared_bytes, "shared memory")
        if columns > _TENSOR_MEMORY_COLUMNS:
            raise triton.OutOfResources(columns, _TENSOR_MEMORY_COLUMNS, "tensor memory")
        if kernel.hash not in reported:
            reported.add(kernel.hash)
            about = assembled(kernel.asm["ptx"], ptxas, assembled_for)
            listener(kernel.name, [dataclasses.replace(about, dynamic_shared_bytes=shared_bytes)])
        return kernel

    triton.JITFunction.run = compile_in_place


def _call_once(call: Any, **_: Any) -> list[float]:
    """Stand in for an autotuner's timer, so that each of its configurations is compiled."""
    call()
    return [1.0] * 3
