"""Finding nvcc, and the headers that entries take for granted."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

_USUAL_HOME = "/usr/local/cuda"
_CUTLASS_FOLDERS = ("include", "tools/util/include")
_ABSOLUTE_CUTLASS = re.compile(r"""(#\s*include\s*["<])(/[^">\n]*/include/)((?:cutlass|cute)/[^">\n]+)""")


def cuda_home() -> Path | None:
    """Find the CUDA toolkit. nvcc itself is asked, since the one on the PATH is often a script."""
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = Path(named, "bin", "nvcc") if named else Path(shutil.which("nvcc") or f"{_USUAL_HOME}/bin/nvcc")
    if not nvcc.is_file():
        return None
    home = nvcc.parent.parent
    if named or (home / "include" / "cuda_runtime.h").exists():
        return home
    plan = subprocess.run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True)
    found = re.search(r"^#\$ _HERE_=(.+)$", plan.stderr, re.MULTILINE)
    return Path(found[1]).parent if found else home


def cutlass_home() -> Path | None:
    """Find CUTLASS: $CUTLASS_PATH if it has the headers, else NVIDIA's wheel."""
    named = os.environ.get("CUTLASS_PATH")
    homes = [Path(named)] if named else []
    homes += [folder / "source" for folder in _package_folders("cutlass_library")]
    return next((home for home in homes if (home / "include" / "cutlass").is_dir()), None)


@functools.cache
def torch_include() -> Path:
    """The folder of torch's headers: inside the package, or for conda's torch that of its environment."""
    [package] = _package_folders("torch")
    prefixes = (package, *package.parents[:4])
    return next((it for it in prefixes if (it / "include" / "ATen").is_dir()), package) / "include"


def extra_includes(cutlass: Path | None) -> list[str]:
    """Include flags for the end of a command, where they hide nothing that the entry has named itself."""
    flags = [f"-I{cutlass / folder}" for folder in _CUTLASS_FOLDERS] if cutlass else []
    kittens = os.environ.get("THUNDERKITTENS_ROOT")
    if kittens:
        flags += [f"-I{Path(kittens, folder)}" for folder in ("include", "prototype")]
    # conda's torch looks for these in the running Python's environment, which may only have borrowed it.
    if torch_include().parent.name != "torch":
        for include in (torch_include(), torch_include() / "torch/csrc/api/include"):
            flags += ["-isystem", str(include)]
    # NVIDIA's wheels have the headers of cuBLAS and its kin, which a small toolkit leaves out.
    for folder in _package_folders("nvidia"):
        for include in sorted(folder.glob("cu*/include")):
            flags += ["-isystem", str(include)]
    # A CPU build has all of torch's CUDA headers but this generated one.
    if not importlib.import_module("torch").backends.cuda.is_built():
        flags.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
    return flags


def link_flags(flag: str, home: Path) -> list[str]:
    """Make a flag such as `-lcudnn` name the library in NVIDIA's wheels, if the toolkit at `home` lacks it.

    Wheels have only names like libcudnn.so.9, which the linker does not look for.
    """
    if not re.fullmatch(r"-l\w+", flag):
        return [flag]
    name = f"lib{flag.removeprefix('-l')}.so"
    if any(home.glob(f"lib*/{name}")):
        return [flag]
    for folder in _package_folders("nvidia"):
        library = next(folder.glob(f"*/lib/{name}.*"), None)
        if library:
            return [f"-L{library.parent}", f"-l:{library.name}", f"-Wl,-rpath,{library.parent}"]
    return [flag]


def without_absolute_cutlass(source: str) -> str:
    """Rewrite an `#include` of CUTLASS by its path on the author's machine, so that ours is found."""

    def rewritten(include: re.Match[str]) -> str:
        directive, folder, header = include.groups()
        return include[0] if os.path.exists(folder + header) else directive + header

    return _ABSOLUTE_CUTLASS.sub(rewritten, source)


def cuda_version() -> str:
    """Return nvcc's version, such as 13.0, or "" if there is no nvcc."""
    found = re.search(r"release ([\d.]+)", version_of(f"{cuda_home()}/bin/nvcc"))
    return found[1] if found else ""


@functools.cache
def newest_ptx_version(ptxas: str) -> str:
    """The newest version of the PTX ISA that this assembler takes, such as 9.0."""
    listed = subprocess.run([ptxas, "--list-version"], capture_output=True, text=True).stdout
    return max(listed.split(), key=float)


def version_of(compiler: str) -> str:
    """What a compiler says of its version, or "" if there is none of this name."""
    return _version_at(shutil.which(compiler) or compiler)


@functools.cache
def _version_at(compiler: str) -> str:
    try:
        return subprocess.run([compiler, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return ""


def _package_folders(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.submodule_search_locations is None:
        return []
    return [Path(folder) for folder in spec.submodule_search_locations]
