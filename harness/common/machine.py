"""What a machine has, as far as can be told with no package installed.

setup_venv.py loads this file by its path, with whatever Python the user has.
"""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# The oldest driver for each major version of CUDA, from NVIDIA's table of minor-version compatibility.
OLDEST_DRIVER = {12: 525, 13: 580}
_NVIDIA_VENDOR_ID = "0x10de"
_DISPLAY_CONTROLLER_CLASS = "0x03"
# The file with a control group's memory limit, by controller. Version 2 of cgroups names none.
_MEMORY_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def platform_problem() -> str:
    """Say why nothing can be judged on this operating system. Return "" on Linux."""
    if sys.platform == "linux":
        return ""
    name = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
    cure = "WSL 2" if sys.platform == "win32" else "a Linux container or virtual machine, or a remote machine"
    return f"entries can be judged only on Linux, and this is {name}. Use {cure}"


def driver_answer() -> str | None:
    """Ask nvidia-smi for the driver's version. Return its answer or its error, or None if it is missing."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20)
        return (done.stdout + done.stderr).strip().partition("\n")[0]
    return None


def driver_problem(answer: str, cuda_major: int) -> str:
    """Say why a driver that gave this answer cannot run that CUDA, and what to do. Return "" if it can."""
    major = answer.partition(".")[0]
    needed = OLDEST_DRIVER.get(cuda_major, 0)
    if not major.isdigit() or int(major) >= needed:
        return ""
    problem = f"the NVIDIA driver is {answer}, and torch for CUDA {cuda_major} needs {needed} or later"
    if int(major) < OLDEST_DRIVER[12]:
        return f"{problem}. Update the driver"
    return f"{problem}. Update the driver, or install torch for CUDA 12 as pytorch.org describes"


def why_no_gpu(torch_cuda: str | None, pci: Path = Path("/sys/bus/pci/devices")) -> str:
    """Say why a torch for this CUDA finds no GPU, and what to do. Return "" if the machine has none."""
    answer = driver_answer()
    if answer is None:
        cure = "install the driver, or start this container with `--gpus all`"
        return f"it has no NVIDIA driver; {cure}" if _has_nvidia_card(pci) else ""
    if not answer[:1].isdigit():
        return f"nvidia-smi says: {answer}" if _has_nvidia_card(pci) else ""
    if torch_cuda is None:
        return "this is a CPU build of torch; install a CUDA build, as pytorch.org describes"
    problem = driver_problem(answer, int(torch_cuda.partition(".")[0]))
    if problem:
        return problem
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}; unset it"
    return "torch cannot start CUDA; `python -c 'import torch; torch.cuda.init()'` says why"


def _has_nvidia_card(pci: Path) -> bool:
    with suppress(OSError):
        return any(
            (card / "vendor").read_text().startswith(_NVIDIA_VENDOR_ID)
            and (card / "class").read_text().startswith(_DISPLAY_CONTROLLER_CLASS)
            for card in pci.iterdir()
        )
    return False


def container_bytes(root: Path = Path("/")) -> int | None:
    """The lowest memory limit of this process's control groups, if that is less than the machine has."""
    limits = []
    mounted = root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = _MEMORY_LIMIT_FILES.get(controller)
            if name is None:
                continue
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # a group outside the container, or "max"
                    limits.append(int(Path(f"{mounted}/{controller}/{folder}/{name}").read_text()))
    return min((limit for limit in limits if limit < physical_bytes()), default=None)


def physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
