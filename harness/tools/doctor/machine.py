"""What this machine can run."""

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Collection, Iterator

import torch

from harness.builds import toolkit
from harness.common import machine
from harness.compat.targets import B200, HOPPER
from harness.device.base import Device
from harness.model.sandbox_layers import LANDLOCK, cures, gaps
from harness.sandbox import landlock
from harness.tools.doctor.check import Check

_SECTION = "machine"
_NO_NVCC = "nvcc was not found; install the CUDA toolkit or set CUDA_HOME"


def check_machine(device: Device) -> Iterator[Check]:
    """Report the software, the device and the compilers."""
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)} | device.versions()
    yield Check(_SECTION, "software", "ok", ", ".join(f"{name} {value}" for name, value in versions.items()))
    limit = machine.container_bytes()
    if limit:
        yield Check(
            _SECTION, "memory", "ok", f"this container has {limit / 1e9:.1f} GB, and an entry gets less"
        )
    gpu = device.target
    if gpu is None:
        yield Check(
            _SECTION, "device", "warn", f"{device.model}: PyTorch and Triton entries, at the small shapes"
        )
        cause = "" if torch.cuda.is_available() else machine.why_no_gpu(torch.version.cuda)
        if cause:
            yield Check(_SECTION, "GPU", "warn", f"it cannot be used: {cause}")
        yield _tool("`check`", _nvcc(), _NO_NVCC)
    else:
        yield Check(_SECTION, "device", "ok", f"{device.model}, {gpu}")
        yield _tool("CUDA entries", _nvcc(), _NO_NVCC)
        yield _tool("CuTe DSL entries", _package("nvidia-cutlass-dsl"), "install nvidia-cutlass-dsl")
        on_b200 = "native" if gpu == B200 else ""
        tcgen05 = "is checked in software, and not timed" if gpu == HOPPER else "cannot run"
        yield _tool("sm_100 builds", on_b200, f"built for this GPU instead; tcgen05 {tcgen05}")
    yield _tool("Triton entries", _package("triton"), "pip install triton")
    yield _tool(
        "C++ compiler", shutil.which(os.environ.get("CXX", "c++")), "extensions and torch.compile need one"
    )
    cutlass = toolkit.cutlass_home()
    yield _tool("CUTLASS headers", str(cutlass or ""), "pip install nvidia-cutlass, or set CUTLASS_PATH")
    native = "native" if gpu and gpu.is_blackwell else ""
    yield _tool("FP4 _scaled_mm", native, "emulated, so entries that use it mostly time the emulation")


def check_sandbox(in_force: Collection[str]) -> Iterator[Check]:
    """Report which layers of the sandbox are in force, and what is left open."""
    if in_force:
        names = [f"{layer} (ABI {landlock.version()})" if layer == LANDLOCK else layer for layer in in_force]
        yield Check("sandbox", "in force", "ok", ", ".join(names))
    for gap in gaps(in_force):
        yield Check("sandbox", "missing", "warn", gap)
    if gaps(in_force):
        yield Check("sandbox", "to mend it", "warn", cures(in_force))


def _tool(name: str, found: str | None, otherwise: str) -> Check:
    return Check(_SECTION, name, "ok" if found else "warn", found or otherwise)


def _package(name: str) -> str | None:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return None


def _nvcc() -> str | None:
    version = toolkit.cuda_version()
    return f"nvcc {version}" if version else None
