"""Prints the Python that `make` is to use, after setting up .venv if this one lacks a package.

It runs by its path, in the clone, before anything is installed.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import re
import runpy
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# The release that a new .venv gets, and the CUDA that PyPI's build of it is for.
TORCH = "torch==2.13.0"
TORCH_CUDA = 13
VENV_PYTHON = ".venv/bin/python"


def in_range(version: str, key: str) -> tuple[bool, str]:
    """Whether a version is in the range that follows `key` in pyproject.toml; and that range."""
    found = re.search(rf"{key}(>=([\d.]+)(?:,<([\d.]+))?)", Path("pyproject.toml").read_text("utf-8"))
    assert found is not None
    wanted, lowest, too_new = found.groups()
    is_too_new = too_new is not None and _numbers(version) >= _numbers(too_new)
    return _numbers(version) >= _numbers(lowest) and not is_too_new, wanted


def _numbers(version: str) -> list[int]:
    """A version's major and minor numbers."""
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def own_torch() -> importlib.metadata.Distribution | None:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.distribution("torch")
    return None


def has(packages: list[str]) -> bool:
    """Whether this Python has these packages and a torch in our range. Importing them would take seconds."""
    torch = own_torch()
    if torch is None:
        return False
    fits, _ = in_range(torch.version, "torch")
    return fits and all(importlib.util.find_spec(package) for package in packages)


def torch_to_keep(has_driver: bool) -> Path | None:
    """The folder of the user's own torch, if it is in our range and no worse than one that we would get."""
    torch = own_torch()
    if torch is None:
        return None
    fits, wanted = in_range(torch.version, "torch")
    if not fits:
        print(
            f"Your torch is {torch.version}, and kernelrank needs {wanted}, so .venv gets its own.",
            file=sys.stderr,
        )
        return None
    probe = [sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    will_do = not has_driver or subprocess.run(probe, capture_output=True).returncode == 0
    return Path(str(torch.locate_file(""))) if will_do else None


def set_up(extras: str, cpu_will_do: bool) -> None:
    """Make .venv, or exit with the reason why that is of no use here, before anything is downloaded."""
    machine = runpy.run_path(str(Path(__file__).with_name("machine.py")))
    version = ".".join(map(str, sys.version_info[:2]))
    fits, wanted = in_range(version, 'requires-python = "')
    problem = machine["platform_problem"]()
    if problem:
        sys.exit(f"kernelrank: {problem}.")
    if not fits:
        cure = "Name another, as in `make eval PYTHON=python3.12`"
        sys.exit(f"kernelrank: this is Python {version}, and torch is built only for {wanted}. {cure}.")
    driver = machine["driver_answer"]()
    kept = torch_to_keep(has_driver=driver is not None)
    is_new = not venv_has([])
    problem = machine["driver_problem"](driver or "", TORCH_CUDA)
    if problem and is_new and not (kept or cpu_will_do):
        _, wanted = in_range("", "torch")
        sys.exit(
            f"kernelrank: {problem}. `make` keeps a working torch{wanted}. "
            "To go on with no GPU, add DEVICE=cpu."
        )
    print(
        f"Setting up .venv{', with your own torch' if kept and is_new else ''}; this happens once.",
        file=sys.stderr,
    )
    subprocess.run([sys.executable, "-m", "venv", ".venv"], check=True, stdout=sys.stderr)
    if kept and is_new:  # --system-site-packages would not reach into another virtual environment
        Path(f".venv/lib/python{version}/site-packages/own_torch.pth").write_text(f"{kept}\n")
    torch = [TORCH] if is_new and not kept else []
    install = [VENV_PYTHON, "-m", "pip", "install", "--quiet", *torch, "--editable", f".[{extras}]"]
    subprocess.run(install, check=True, stdout=sys.stderr)


def venv_has(packages: list[str]) -> bool:
    with suppress(OSError):
        return not subprocess.run([VENV_PYTHON, __file__, "--probe", "--needs", *packages]).returncode
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--needs", nargs="*", default=[])
    parser.add_argument("--wants", nargs="*", default=[], help="wanted in .venv, but no reason to make one")
    parser.add_argument("--extras", default="triton")
    parser.add_argument("--device")
    parser.add_argument(
        "--probe", action="store_true", help="only say, by the exit code, if this Python will do"
    )
    given = parser.parse_args()
    if has(given.needs):
        print("" if given.probe else sys.executable, end="")
    elif given.probe:
        sys.exit(1)
    else:
        if not venv_has(given.needs + given.wants):
            try:
                set_up(given.extras, given.device == "cpu")
            except subprocess.CalledProcessError as error:
                sys.exit(f"kernelrank: .venv could not be set up: {error.cmd[2]} failed, as shown above.")
        print(VENV_PYTHON, end="")


if __name__ == "__main__":
    del sys.path[0]  # this folder, whose modules would pass for packages of the same names
    main()
