"""Detects Triton and CuTe DSL kernels that need a different GPU."""

import ast
import importlib.util
import re
from contextlib import suppress
from typing import Any

from harness.compat.features import ANY_BLACKWELL, DATA_CENTRE, TCGEN05_MAJORS, needs
from harness.compat.notes import Notes
from harness.compat.targets import B200, Target
from harness.model.obstacle import Obstacle

# Names that the CuTe DSL had at the time of the competition, and that later releases lack.
_REMOVED_FROM_CUTE = re.compile(
    r"(?:has no attribute|cannot import name) '(make_fragment|ProxyKind|SharedSpace|RoundingModeKind"
    r"|cvt_f4e2m1_f16_intrinsic|OperandMajorMode|LayoutEnum|TensorMapUpdateMode|MmaFP8Op|MmaMXF8Op"
    r"|find_tmem_tensor_col_offset)'"
)
_LAST_CUTE_WITH_THEM = "4.3.5"
_DEFINES_KERNEL = re.compile(r"^[^#\n]*(\btriton\.jit\b|@jit\b)", re.MULTILINE)


def imports(source: str, package: str) -> bool:
    """Whether an entry seems to import a package that is installed here."""
    return names_package(source, package) and importlib.util.find_spec(package) is not None


def names_package(source: str, package: str) -> bool:
    """Whether an entry seems to import a package."""
    others = r"([\w.]+([ \t]+as[ \t]+\w+)?[ \t]*,[ \t]*)*"
    return (
        re.search(rf"(^|[;:])[ \t]*(import|from)[ \t]+{others}{package}\b", source, re.MULTILINE) is not None
    )


def can_interpret(source: str) -> bool:
    """Whether an entry has a Triton kernel, and Triton is here to run it on a CPU."""
    return imports(source, "triton") and _DEFINES_KERNEL.search(source) is not None


def watch_dsls(source: str, gpu: Target, notes: Notes, emulating: bool = False) -> None:
    """Before an entry's import, note CuTe DSL targets that `gpu` cannot run, and guard `tl.dot_scaled`."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return  # importing it will report the error
    if not gpu.is_blackwell and "dot_scaled" in source:
        _guard_dot_scaled(gpu, notes)
    if emulating:
        return
    names = (alias.name for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names)
    has_tensor_memory = gpu.capability[0] in TCGEN05_MAJORS
    if not has_tensor_memory and "tcgen05" in names and imports(source, "cutlass"):
        notes.obstacle = _needs_tcgen05(gpu)
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    option = r"(?:--\S+\s+(?:[^-\s]\S*\s+)?)*--gpu-arch[= ]+sm_.*"
    pattern = rf"{option}|sm_\w+" if "CUTE_DSL_ARCH" in texts else option
    for text in filter(re.compile(pattern).fullmatch, texts):
        for target in Target.named_in(text):
            if not target.runs_on(gpu):
                major = target.capability[0]
                hardware = DATA_CENTRE if major in TCGEN05_MAJORS else "a GPU of that kind"
                emulated = major == B200.capability[0]
                notes.obstacle = needs(f"a CuTe DSL build for {target}", hardware, gpu, emulated)


def cute_refusal(error: BaseException, gpu: Target | None) -> Obstacle | None:
    """Explain a CuTe DSL error that means this GPU is unsupported. Return None for any other error.

    The patterns are narrow because the DSL's errors quote the entry's source, comments included.
    """
    if gpu is None or "DSLBaseError" not in {kind.__name__ for kind in type(error).__mro__}:
        return None
    text = str(error)
    if re.search(r"expects arch to be [^\n]*sm_10\d", text):
        return _needs_tcgen05(gpu)
    if not gpu.is_blackwell and re.search(r"Error: unsupported operation|not supported on \.target", text):
        operation = "a CuTe DSL operation for sm_100, such as an FP4 conversion"
        return needs(operation, ANY_BLACKWELL, gpu, emulated=True)
    return None


def removed_from_cute(error: BaseException) -> str:
    """Explain an error that comes of a name which the CuTe DSL once had. Return "" for any other error."""
    is_lookup = isinstance(error, AttributeError | ImportError) and "'cutlass" in str(error)
    found = _REMOVED_FROM_CUTE.search(str(error)) if is_lookup else None
    if not found:
        return ""
    install = f"pip install nvidia-cutlass-dsl=={_LAST_CUTE_WITH_THEM}"
    return f"it uses `{found[1]}`, which this release of the CuTe DSL no longer has: {install}"


def _needs_tcgen05(gpu: Target) -> Obstacle:
    return needs("the CuTe DSL's tcgen05 operations for sm_100", DATA_CENTRE, gpu, emulated=True)


def _guard_dot_scaled(gpu: Target, notes: Notes) -> None:
    """Make `tl.dot_scaled` raise on NVFP4 scales, on which Triton would abort the process.

    Before Blackwell, Triton handles only MX scales, which are bytes.
    """
    with suppress(ImportError, AttributeError):
        semantic = importlib.import_module("triton.language.semantic").TritonSemantic
        original = semantic.dot_scaled

        def dot_scaled(self: Any, *args: Any, **kwargs: Any) -> Any:
            scales = args[1:5:3]  # each operand is followed by its scale and its format
            if any(str(getattr(scale, "dtype", "")) == "fp8e4nv" for scale in scales):
                raise notes.refuse(needs("`tl.dot_scaled` with NVFP4 scales", ANY_BLACKWELL, gpu))
            return original(self, *args, **kwargs)

        semantic.dot_scaled = dot_scaled
