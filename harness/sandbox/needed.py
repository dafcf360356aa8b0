"""What an entry needs to read: the system's programs and libraries, Python, and the compilers."""

import functools
import glob
import importlib.metadata
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/sys")
_NVIDIA = ("/usr/local/cuda*", "/opt/cuda", "/opt/nvidia")
# The rest of /etc may hold passwords and keys.
_OF_ETC = (
    *("ld.so.*", "alternatives", "passwd", "group", "nsswitch.conf", "hosts", "host.conf", "localtime"),
    *("timezone", "locale.alias", "mime.types", "*-release", "debian_version", "python3*", "ssl/openssl.cnf"),
    *("crypto-policies", "nvidia/nvidia-application-profiles-rc*"),
)
_PATH_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH"),
    *("CUTLASS_PATH", "THUNDERKITTENS_ROOT", "TRITON_PTXAS_PATH", "TRITON_LIBCUDA_PATH"),
    "KERNELRANK_ALLOW_READ",
)


def needed_paths() -> Iterator[str]:
    """Yield files and folders, some of which may not exist."""
    yield from (*_SYSTEM, *sys.path, sys.prefix, sys.base_prefix, f"{sys.prefix}/pyvenv.cfg", str(PACKAGE))
    for pattern in (*_NVIDIA, *(f"/etc/{name}" for name in _OF_ETC)):
        yield from glob.glob(pattern)
    for variable in _PATH_VARIABLES:
        yield from os.environ.get(variable, "").split(os.pathsep)
    yield from _compiler_prefixes()
    yield from installed_elsewhere()


@functools.cache
def installed_elsewhere() -> list[str]:
    """The libraries and packages outside the usual folders. Ask before a fork, to search only once."""
    return [*_linker_folders(), *_loaded_library_folders(), *_editable_packages()]


def _compiler_prefixes() -> Iterator[str]:
    """A compiler in PREFIX/bin needs the rest of PREFIX. A script in ~/bin must not open the whole home."""
    for tool in (os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"), "nvcc"):
        found = shutil.which(tool)
        if found:
            prefix = Path(found).resolve().parent.parent
            if (prefix / "include").is_dir():
                yield str(prefix)


def _linker_folders() -> Iterator[str]:
    for file in glob.glob("/etc/ld.so.conf.d/*.conf"):
        with suppress(OSError, UnicodeError):
            yield from Path(file).read_text().splitlines()


def _loaded_library_folders() -> set[str]:
    """Where this process found its libraries, such as a conda environment whose torch was borrowed."""
    mapped = (line.partition("/")[2] for line in Path("/proc/self/maps").read_text().splitlines())
    return {os.path.dirname(f"/{file}") for file in mapped if ".so" in os.path.basename(file)}


def _editable_packages() -> Iterator[str]:
    """The code of packages from `pip install -e`, though not the rest of their projects."""
    for folder in sys.path:
        for file in Path(folder).glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, ImportError):
                if json.loads(file.read_bytes()).get("dir_info", {}).get("editable"):
                    yield from _code_of(importlib.metadata.Distribution.at(file.parent))


def _code_of(distribution: importlib.metadata.Distribution) -> Iterator[str]:
    names = distribution.read_text("top_level.txt") or distribution.name.replace("-", "_")
    for spec in filter(None, map(importlib.util.find_spec, names.split())):
        yield from spec.submodule_search_locations or [spec.origin or ""]
