"""Finds the files that a compiler reads, and which of them are the entry's own."""

import functools
import itertools
import os
import re
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from harness.builds import toolkit

# Ends the name of a folder of stand-ins for torch's headers.
SLIM_SUFFIX = ".slim-headers"
# Where the system's package manager puts headers.
_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/")
_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


def headers_in(depfile: Path, folder: Path) -> list[str]:
    """List the headers in a compiler's dependency file, except our stand-ins for torch's."""
    rule = depfile.read_text(errors="surrogateescape").replace("\\\n", " ").partition(": ")[2]
    escaped_words = re.findall(r"(?:\\.|\S)+", rule)
    words = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in escaped_words)
    files = (os.path.join(folder, word) for word in words)
    return [file for file in files if not _is_stand_in(file)]


def files_named(arguments: Sequence[str], folder: Path) -> list[Path]:
    """List a command's input files: sources, objects, option files and static libraries."""
    words = [word for before, word in itertools.pairwise(arguments) if before not in ("-o", "-MF")]
    names = [re.split("[=@]", word)[-1] for word in words]
    lib_dirs = [Path(word[2:]) for word in words if word.startswith("-L")]
    names += [str(path / f"lib{word[2:]}.a") for word in words if word.startswith("-l") for path in lib_dirs]
    files = (os.path.join(folder, name) for name in names)
    return [Path(file) for file in files if os.path.isfile(file)]


class Preprocessed:
    """A preprocessor's output, parted into the entry's own code and that of libraries."""

    def __init__(self, file: Path, folder: Path) -> None:
        pieces = _LINE_MARKER.split(text_of(file))
        self._parts = list(zip(pieces[1::2], pieces[2::2], strict=True))
        self._paths = {name: os.path.join(folder, name) for name in pieces[1::2]}
        self._own = {name for name, path in self._paths.items() if _is_entrys_own(path)}

    @functools.cached_property
    def own_code(self) -> str:
        return "".join(code for name, code in self._parts if name in self._own)

    @functools.cached_property
    def library_code(self) -> str:
        return "".join(code for name, code in self._parts if name not in self._own)

    @functools.cached_property
    def library_macros(self) -> set[str]:
        """The macros that libraries define, if the preprocessor was told to keep definitions."""
        return set(re.findall(r"^#define (\w+)", self.library_code, re.MULTILINE))

    @property
    def headers(self) -> list[str]:
        """The files that it read, except the stand-ins."""
        read = (path for path in self._paths.values() if not _is_stand_in(path))
        return sorted(filter(os.path.isfile, read))


def text_of(file: Path) -> str:
    return file.read_text(errors="replace")


def _is_cutlass(file: str) -> bool:
    return bool(re.search(r"/include/(cutlass|cute)/", file))


def may_use_torch(file: str) -> bool:
    """Whether a header could be written for torch, as the toolchain's, NVIDIA's and the system's are not."""
    nvidia_wheels = tuple(f"{folder}nvidia/" for folder in _library_folders())
    return not (_is_cutlass(file) or _is_in(file, _SYSTEM_FOLDERS + _toolchain_folders() + nvidia_wheels))


def _is_entrys_own(file: str) -> bool:
    is_installed = _is_in(file, _SYSTEM_FOLDERS + _toolchain_folders() + _library_folders())
    return not (is_installed or _is_cutlass(file) or _is_stand_in(file))


def _is_stand_in(file: str) -> bool:
    return f"{SLIM_SUFFIX}/" in file


def _is_in(file: str, folders: tuple[str, ...]) -> bool:
    return _real_folder(os.path.dirname(file)).startswith(folders)


@functools.cache
def _real_folder(folder: str) -> str:
    return os.path.join(os.path.realpath(folder), "")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    packages += [folder for folder in sys.path if folder.endswith("-packages")]
    return tuple(map(_real_folder, ["/usr/local/include", *packages]))


@functools.cache
def _toolchain_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("include"), str(toolkit.torch_include())]
    cuda_home = toolkit.cuda_home()
    # Debian's toolkit has no folder of its own, and lies among all other libraries.
    if cuda_home and cuda_home != Path("/usr"):
        folders.append(str(cuda_home))
    return tuple(map(_real_folder, folders))
