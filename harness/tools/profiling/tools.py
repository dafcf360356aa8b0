"""Finding NVIDIA's tools."""

import os
import shutil

from harness.builds import toolkit
from harness.common.errors import MachineError

# So that their reports can name lines. It changes no generated code.
WITH_LINES = {"NVCC_APPEND_FLAGS": "-lineinfo"}


def find_tool(name: str, package: str) -> str:
    """Return the path of one of NVIDIA's programs, or raise MachineError that names its package."""
    home = toolkit.cuda_home()
    found = shutil.which(name)
    if not found and home:
        found = shutil.which(name, path=home / "bin")
    if not found:
        raise MachineError(f"{name} is neither on the PATH nor in the CUDA toolkit; install {package}")
    return os.path.abspath(found)
