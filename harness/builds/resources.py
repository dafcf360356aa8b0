"""The registers and memory that each kernel uses, as ptxas reports them."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from harness.builds.artefacts import About
from harness.builds.commands import Commands

_KERNEL = r"Compiling entry function '([^']+)'"
_USAGE_PATTERNS = {
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
    "stack_bytes": r"(\d+) bytes stack frame",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
}


@dataclass(frozen=True)
class CompiledKernel:
    """One compiled kernel's use of registers and memory."""

    name: str
    registers: int
    shared_bytes: int  # static, and a launch may ask for more; but all of a Triton kernel's
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


def kernels_in(about: About) -> list[CompiledKernel]:
    """Parse the kernels out of the output of `ptxas --verbose`."""
    pieces = re.split(_KERNEL, about.log)
    kernels = [
        CompiledKernel(name, **{key: _number(pattern, report) for key, pattern in _USAGE_PATTERNS.items()})
        for name, report in zip(_demangled(pieces[1::2]), pieces[2::2], strict=True)
    ]
    return [
        replace(kernel, shared_bytes=kernel.shared_bytes + about.dynamic_shared_bytes) for kernel in kernels
    ]


def registers_in(log: str) -> dict[str, int]:
    """How many registers each kernel takes, by its name in the PTX."""
    pieces = re.split(_KERNEL, log)
    counts = (_number(_USAGE_PATTERNS["registers"], report) for report in pieces[2::2])
    return dict(zip(pieces[1::2], counts, strict=True))


def _number(pattern: str, report: str) -> int:
    found = re.search(pattern, report)
    return int(found[1]) if found else 0


def _demangled(names: list[str]) -> list[str]:
    if not (names and shutil.which("c++filt")):
        return names
    command = ["c++filt", "--no-params", "--no-recurse-limit"]
    readable = subprocess.run(command, input="\n".join(names), capture_output=True, text=True).stdout
    return readable.splitlines() if len(readable.splitlines()) == len(names) else names


def assembled(ptx: str, ptxas: str, target: str) -> About:
    """Assemble PTX once more, for the resources that its kernels use."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        log = Commands(Path(folder)).run([ptxas, "--verbose", f"-arch={target}", "kernel.ptx"])
    return About(log, ptx=ptx)
