"""Finding NVIDIA's tools."""

import os
import shutil

from harness.builds import toolkit
from harness.common.errors import MachineError

# So that their reports can name lines. It changes no generated code.
WITH_LINES = {"NVCC_APPEND_FLAGS": "-lineinfo"}


def find_tool(name: str, package: str) -> str:
    home = toolkit.cuda_home()
    if found := shutil.which(name) or (home and shutil.which(name, path=home / "bin")):
        return os.path.abspath(found)
    raise MachineError(f"{name} is neither on the PATH nor in the CUDA toolkit; install {package}")
