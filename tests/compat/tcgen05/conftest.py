import ctypes
import subprocess
from pathlib import Path

import pytest

from harness.compat.tcgen05 import RUNTIME


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("runtime") / "runtime.so"
    flags = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", f"-I{RUNTIME}"]
    subprocess.run(["c++", *flags, Path(__file__).with_name("cpu.cpp"), "-o", file], check=True)
    library = ctypes.CDLL(file)
    library.cells_of.restype = ctypes.POINTER(ctypes.c_uint32)
    return library
