"""Naming the package to install, when an entry imports one that is missing or runs pip itself."""

import importlib.metadata
import os
import re
import shlex
import subprocess
from typing import Any

from harness.compat.notes import Notes
from harness.model.obstacle import Obstacle

# Where the module's name is not the package's. PyPI's `cutlass` is something else altogether.
_PACKAGES = {
    "cutlass": "nvidia-cutlass-dsl",
    "cutlass_cppgen": "nvidia-cutlass",
    "cutlass_library": "nvidia-cutlass",
    "cuda": "cuda-python",
    "cuda.core": "cuda-core",
    "cuda.tile": "cuda-tile",
    "cupy": "cupy-cuda13x",
    "flashinfer": "flashinfer-python",
    "nvmath": "nvmath-python",
    "quack": "quack-kernels",
    "tvm_ffi": "apache-tvm-ffi",
}
# A `pip install` command within a shell command line.
_PIP_INSTALL = re.compile(
    r"(?:^|(?<=[;&|\n]))[^;&|\n]*?\bpip[\d.]*\s+(?:-\S+\s+)*install\s+((?:>&|[^;&|\n])*)"
)
_TAKES_A_VALUE = re.compile(
    r"\d?>>?|-[cfirt]|--((extra-)?index-url|find-links|target|prefix|root|requirement|cache-dir|timeout|retries|trusted-host|progress-bar|python|\w+-binary)"
)
_REQUIREMENT = re.compile(r"([A-Za-z][\w.-]*)(\[.*\])?([=<>!~].*)?")


def missing_module(name: str) -> str:
    """The message for a failed import of `name`, with the package to install."""
    package = _PACKAGES.get(name)
    if package:
        return f"it imports `{name}`, which is not installed here: pip install {package}"
    if "." in name:
        return f"it imports `{name}`, which the installed `{name.partition('.')[0]}` does not have"
    helper = "If it is a file of yours, it must lie beside the entry, and not be another entry"
    return f"it imports `{name}`, which is not installed here; its package is probably `{name}`.\n{helper}"


def stand_in_for_pip(notes: Notes) -> None:
    """Intercept an entry's `pip install`: it succeeds if nothing is missing, and fails otherwise.

    pip itself never runs.
    """
    os.environ["PIP_NO_INDEX"] = "1"  # so that a pip we fail to intercept does not wait for the network
    popen = subprocess.Popen.__init__
    system = os.system

    def shell_result(found: re.Match[str]) -> str:
        missing = missing_requirements(found[1])
        if missing:
            notes.obstacle = Obstacle(f"an entry cannot run pip; first do: pip install {shlex.join(missing)}")
        return "false" if missing else "true"

    def replaced(command: Any) -> Any:
        if isinstance(command, str):
            return _PIP_INSTALL.sub(shell_result, command)
        if not (isinstance(command, list | tuple) and command):
            return command
        if os.path.basename(str(command[0])) in ("sh", "bash"):
            return [*map(replaced, command)]
        found = _PIP_INSTALL.match(" ".join(map(str, command)))
        return [shell_result(found)] if found and "-c" not in command[:2] else command

    def start(self: "subprocess.Popen[Any]", args: Any, *others: Any, **options: Any) -> None:
        popen(self, replaced(args), *others, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
    os.system = lambda command: system(replaced(command))


def missing_requirements(arguments: str) -> list[str]:
    """List the requirements in `pip install`'s arguments that are not installed."""
    words = [word.strip("'\"") for word in arguments.split()]
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not _TAKES_A_VALUE.fullmatch(before) and _is_missing(word)
    ]


def _is_missing(word: str) -> bool:
    found = _REQUIREMENT.fullmatch(word)
    if not found:
        return "://" in word
    try:
        version = importlib.metadata.version(found[1])
    except importlib.metadata.PackageNotFoundError:
        return True
    pinned = re.fullmatch(r"==([\w.]+)", found[3] or "")
    return pinned is not None and not version.startswith(pinned[1])
