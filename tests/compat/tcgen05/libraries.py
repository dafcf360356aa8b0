"""Building a test's CUDA for a B200 as an entry's would be, and running it in this process."""

import ctypes
import functools
import hashlib
import tempfile
from pathlib import Path

import pytest
import torch

from harness.builds import toolkit
from harness.builds.artefacts import Artefacts
from harness.builds.cache import cache_root
from harness.builds.commands import Commands
from harness.builds.nvcc import CudaCompilation
from harness.builds.tensor_cores import TensorCoreBuild, emulation_sources, link_arguments
from harness.common import files
from harness.compat.tcgen05.faults import PAGE_ADDRESS, PAGE_BYTES, faults_in
from harness.worker.tensor_cores import map_report_page
from tests.cuda_entries import FOR_B200

needs_hopper = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0), reason="the GPU is no Hopper"
)
needs_cutlass = pytest.mark.skipif(not toolkit.cutlass_home(), reason="no CUTLASS")


def build(source):
    """A library for Hopper. It is kept in the build cache, since CUTLASS takes a minute."""
    content = b"".join([source.encode(), *map(Path.read_bytes, emulation_sources())])
    cache = cache_root() / "test-libraries"
    library, home = cache / f"{hashlib.sha256(content).hexdigest()[:16]}.so", toolkit.cuda_home()
    if not library.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            commands, file = Commands(Path(folder)), Path(folder, "test.cu")
            file.write_text(source)
            flags = [*FOR_B200, "-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG", "-Xcompiler=-fPIC"]
            flags += toolkit.extra_includes(toolkit.cutlass_home())
            nvcc = CudaCompilation(commands, [f"{home}/bin/nvcc", *flags, "-c", str(file)], file, file.parent)
            nvcc.run("_test", lambda code: None, True, TensorCoreBuild(commands, Artefacts(cache)))
            libraries = [f"-L{home}/lib64", "-lcudart"]
            commands.run(["c++", "-shared", "-s", "test.o", *link_arguments(), *libraries, "-o", "test.so"])
            # All at once, since a test in another process may be about to load it.
            files.replace(library, Path(folder, "test.so").read_bytes())
    return library


_map_once = functools.cache(map_report_page)


def run(library, function, *arguments):
    """Call a function that launches kernels. It must return 0, and they must report no fault."""
    torch.cuda.synchronize()
    _map_once()
    ctypes.memset(PAGE_ADDRESS, 0, PAGE_BYTES)
    values = [ctypes.c_void_p(it.data_ptr()) if torch.is_tensor(it) else it for it in arguments]
    try:
        assert getattr(ctypes.CDLL(library), function)(*values) == 0
        torch.cuda.synchronize()
    finally:
        assert not [*faults_in(ctypes.string_at(PAGE_ADDRESS, PAGE_BYTES))]
