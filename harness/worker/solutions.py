"""Loading the `file::function` of a solution, which formats/sol_execbench/solution.py has described."""

import importlib
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.utils import cpp_extension

from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.worker.task_module import task_reference

_PACKAGE = "kernelrank_solution"
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")
_MODULE_NAME = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME\b)(\w+)")


def load_solution() -> Callable[[Any], Any]:
    """Load the function that a solution names. In a plain Python file, that function is `run`."""
    problem = task_reference().PROBLEM
    module = importlib.import_module("submission")
    spec = getattr(module, "SOLUTION", {"function": "run", "passes_outputs": False})
    if "file" in spec:
        file = Path(spec["file"])
        module = _build(file, spec, problem.is_flashinfer) if "cpp_extension" in spec else _import(file)
    function = getattr(module, spec["function"], None)
    if not callable(function):
        raise Failure(
            Verdict.BUILD_ERROR, f"it does not define the function `{spec['function']}`", Cause.NO_ENTRY_POINT
        )
    kernel: Callable[[Any], Any] = problem.kernel_of(function, spec["passes_outputs"])
    return kernel


def _import(file: Path) -> Any:
    """Import a file so that relative and absolute imports find its neighbours, whatever their names."""
    stage = Path.cwd()
    for staged in stage.glob("*.py"):
        sys.modules.pop(staged.stem, None)
    elsewhere = [folder for folder in sys.path if Path(folder).resolve() != stage]
    sys.path[:] = [*(str(stage / folder) for folder in file.parents[:-1]), *elsewhere]
    top, *within = file.with_suffix("").parts
    package = ModuleType(_PACKAGE)
    package.__path__ = [str(stage / top)]
    sys.modules[_PACKAGE] = package
    importlib.invalidate_caches()
    return importlib.import_module(".".join([_PACKAGE, *within]))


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
