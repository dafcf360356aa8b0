"""Loading the `file::function` of a solution, which formats/sol_execbench/solution.py has described."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.utils import cpp_extension

from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.worker.task_module import task_reference

_PACKAGE = "kernelrank_solution"
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")
_RELATIVE_IMPORT = re.compile(r"^\s*from\s+\.", re.MULTILINE)
_MODULE_NAME = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME\b)(\w+)")


def load_solution() -> Callable[[Any], Any]:
    """Load the function that a solution names. In a plain Python file, that function is `run`."""
    problem = task_reference().PROBLEM
    module = importlib.import_module("submission")
    spec = getattr(module, "SOLUTION", {"function": "run", "passes_outputs": False})
    if "file" in spec:
        file = Path(spec["file"])
        if "cpp_extension" in spec:
            module = _build(file, spec, problem.is_flashinfer)
        else:
            module = _import(file, problem.is_flashinfer)
    function = getattr(module, spec["function"], None)
    if not callable(function):
        raise Failure(
            Verdict.BUILD_ERROR, f"it does not define the function `{spec['function']}`", Cause.NO_ENTRY_POINT
        )
    kernel: Callable[[Any], Any] = problem.kernel_of(function, spec["passes_outputs"])
    return kernel


class _LastResort:
    """Finds a module in some folders, once nothing else has. On the path, they could hide a package."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, package_path: object, target: object = None) -> ModuleSpec | None:
        return None if package_path else PathFinder.find_spec(name, self._folders)


def _import(file: Path, is_flashinfer: bool) -> Any:
    """Import a solution's file as its format's own project does.

    SOL-ExecBench has the solution's folder first on the path, and flashinfer-bench makes a package of it.
    An import that would fail there, and finds one of the solution's files here, is let through.
    """
    stage = Path.cwd()
    for staged in stage.glob("*.py"):
        sys.modules.pop(staged.stem, None)
    top, *within = file.with_suffix("").parts
    root = stage / top
    installed = [folder for folder in sys.path if Path(folder).resolve() != stage]
    sys.path[:] = installed if is_flashinfer else [str(root), *installed]
    sys.meta_path.append(_LastResort([str(stage / folder) for folder in file.parents[:-1]]))
    importlib.invalidate_caches()
    has_no_package = len(within) == 1 and _RELATIVE_IMPORT.search(file.read_text("utf-8"))
    os.chdir(root)  # for the data files among its sources
    if is_flashinfer or has_no_package or within[0] in sys.modules:
        _make_package(root, runs_init=is_flashinfer)
        within.insert(0, _PACKAGE)
    return importlib.import_module(".".join(within))


def _make_package(root: Path, runs_init: bool) -> None:
    package = ModuleType(_PACKAGE)
    package.__path__ = [str(root)]
    package.__package__ = _PACKAGE
    sys.modules[_PACKAGE] = package
    init = root / "__init__.py"
    if runs_init and init.exists():
        package.__file__ = str(init)
        SourceFileLoader(_PACKAGE, str(init)).exec_module(package)


def _build(file: Path, spec: Mapping[str, Any], is_flashinfer: bool) -> Any:
    if spec["binding"] != "torch":
        raise Failure(
            Verdict.UNSUPPORTED, f"its binding is {spec['binding']}; only `torch` can be built here"
        )
    folder = Path(file.parts[0]).absolute()
    options = spec["cpp_extension"]
    # SOL-ExecBench compiles no file in a subfolder, so its solutions may `#include` those.
    only_top = not is_flashinfer and len(file.parts) == 2
    sources = sorted(path for path in folder.glob("*" if only_top else "**/*") if path.suffix in _COMPILED)
    code = "\n".join(path.read_text() for path in folder.rglob("*") if path.is_file())
    named = _MODULE_NAME.search(code)
    uses_cuda = any(path.suffix == ".cu" for path in sources) or "#include <cuda" in code
    return cpp_extension.load(
        named[1] if named else "solution_module",
        [*map(str, sources)],
        extra_cflags=options["cflags"],
        extra_cuda_cflags=options["cuda_cflags"],
        extra_ldflags=[flag for flag in options["ld_flags"] if uses_cuda or flag != "-lcuda"],
        extra_include_paths=[str(folder)],
        with_cuda=uses_cuda,
    )
