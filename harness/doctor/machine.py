"""What this machine can run."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

import torch

from harness.compat import targets
from harness.device.base import Device
from harness.doctor.check import Check
from harness.sandbox import landlock
from harness.sandbox.layers import LANDLOCK, gaps

_SECTION = "machine"


def check_machine(device: Device) -> Iterator[Check]:
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)} | device.versions()
    yield Check(_SECTION, "software", "ok", ", ".join(f"{name} {value}" for name, value in versions.items()))
    capability = device.capability
    if capability is None:
        yield Check(_SECTION, "device", "warn", f"{device.model}: PyTorch entries only, at the small shapes")
    else:
        yield Check(_SECTION, "device", "ok", f"{device.model}, sm_{targets.target(capability)}")
        yield _tool("CUDA entries", _nvcc(), "nvcc was not found; install the CUDA toolkit or set CUDA_HOME")
        yield _tool("Triton entries", _package("triton"), "install triton")
        yield _tool("CuTe DSL entries", _package("nvidia-cutlass-dsl"), "install nvidia-cutlass-dsl")
        on_b200 = "native" if capability == targets.B200 else ""
        yield _tool(
            "sm_100 builds", on_b200, "built for this GPU instead; tcgen05 and CUTLASS Sm100 cannot run"
        )
    yield _tool(
        "C++ compiler", shutil.which(os.environ.get("CXX", "c++")), "extensions and torch.compile need one"
    )
    native = "native" if targets.has_fp4_scaled_mm(capability) else ""
    yield _tool("FP4 _scaled_mm", native, "emulated, so entries that use it mostly time the emulation")


def check_sandbox(in_force: Collection[str]) -> Iterator[Check]:
    if in_force:
        names = [f"{layer} (ABI {landlock.version()})" if layer == LANDLOCK else layer for layer in in_force]
        yield Check("sandbox", "in force", "ok", ", ".join(names))
    for gap in gaps(in_force):
        yield Check("sandbox", "missing", "warn", gap)


def _tool(name: str, found: str | None, otherwise: str) -> Check:
    return Check(_SECTION, name, "ok" if found else "warn", found or otherwise)


def _package(name: str) -> str | None:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return None


def _nvcc() -> str | None:
    from torch.utils.cpp_extension import CUDA_HOME  # slow, and needed only on a GPU

    try:
        output = subprocess.check_output([Path(CUDA_HOME or "/", "bin", "nvcc"), "--version"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return " ".join(["nvcc", *re.findall(r"release ([\d.]+)", output)])
