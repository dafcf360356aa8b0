"""Loading the `file::function` of a solution, which submission/solution.py has described."""

import importlib
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension

from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")
_MODULE_NAME = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME\b)(\w+)")


def load_solution() -> Callable[[Any], Any]:
    """Load the function that a solution names. In a plain Python file, that function is `run`."""
    reference = importlib.import_module("reference")
    module = importlib.import_module("submission")
    spec = getattr(module, "SOLUTION", {"function": "run", "passes_outputs": False})
    if "file" in spec:
        file = Path(spec["file"])
        module = _build(file, spec) if "cpp_extension" in spec else _import(file)
    function = getattr(module, spec["function"], None)
    if not callable(function):
        raise Failure(
            Verdict.BUILD_ERROR, f"it does not define the function `{spec['function']}`", Cause.NO_ENTRY_POINT
        )
    kernel: Callable[[Any], Any] = reference.kernel_of(function, spec["passes_outputs"])
    return kernel


def _import(file: Path) -> Any:
    """Import a file so that both relative and absolute imports of its neighbours work."""
    sys.path[:0] = [str(folder.absolute()) for folder in file.parents[:-1]]
    importlib.invalidate_caches()
    return importlib.import_module(".".join(file.with_suffix("").parts))


def _build(file: Path, spec: Mapping[str, Any]) -> Any:
    if spec["binding"] != "torch":
        raise Failure(
            Verdict.UNSUPPORTED, f"its binding is {spec['binding']}; only `torch` can be built here"
        )
    folder = Path(file.parts[0]).absolute()
    options = spec["cpp_extension"]
    sources = sorted(path for path in folder.rglob("*") if path.suffix in _COMPILED)
    named = _MODULE_NAME.search("\n".join(path.read_text() for path in sources))
    uses_cuda = any(path.suffix == ".cu" or "#include <cuda" in path.read_text() for path in sources)
    return cpp_extension.load(
        named[1] if named else "solution_module",
        [*map(str, sources)],
        extra_cflags=options["cflags"],
        extra_cuda_cflags=options["cuda_cflags"],
        extra_ldflags=[flag for flag in options["ld_flags"] if uses_cuda or flag != "-lcuda"],
        extra_include_paths=[str(folder)],
        with_cuda=uses_cuda,
    )
