"""Turns an exception in the worker into a verdict."""

import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from harness.builds.entry_files import EntryFiles
from harness.builds.extensions import ExtensionBuilds
from harness.compat.dsl import cute_refusal, removed_from_cute
from harness.compat.features import NEEDS_GPU, NOT_ON_THIS_GPU
from harness.compat.notes import Notes
from harness.compat.packages import missing_module
from harness.compat.targets import Target
from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict

_OUR_FRAMES = (f"{Path(__file__).parent.parent}{os.sep}", "<frozen importlib")
_PLUMBING = re.compile(r"importlib/__init__\.py$|/cutlass/(base|cutlass)_dsl/")
_OTHER_ARCHITECTURE = re.compile("no kernel image is available|NoKernelImageForDevice|NO_BINARY_FOR_GPU")
_TYPE_LACKING = re.compile(r"type (\w+) not supported in this architecture")
_GPU_FAULT = re.compile(
    r"(?:CUDA error|\[CUDA\]): (an illegal .*? encountered|misaligned address|unspecified launch failure"
    r"|device-side assert triggered|invalid program counter|hardware stack error"
    r"|operation not supported on global/shared address space)"
)
_COMPILER_ERRORS = {
    "CompilationError",
    "PTXASError",
    "BackendCompilerFailed",
    "InductorError",
    "OutOfResources",
}


class MissingTritonType(Failure):
    """An `unsupported` verdict for a Triton kernel that uses a number format which the GPU lacks."""

    def __init__(self, type_name: str) -> None:
        super().__init__(Verdict.UNSUPPORTED, f"it uses Triton's {type_name}, {NOT_ON_THIS_GPU}")


def explain(
    error: BaseException, step: str, builds: ExtensionBuilds | None, notes: Notes, gpu: Target | None
) -> Failure:
    """Choose the verdict and reason for an exception raised during `step`, and log its traceback."""
    if isinstance(error, Failure):
        return error
    trace = _entry_traceback(error)
    os.write(2, trace.encode(errors="backslashreplace") + b"\n")
    if step == "start":
        return Failure(Verdict.HARNESS_ERROR, f"the worker could not use the device: {trace}")
    if notes.obstacle and notes.obstacle.text in trace:  # however Triton or torch.compile has wrapped it
        return Failure.unsupported(notes.obstacle)
    for cause in _causes(error):
        refusal = cute_refusal(cause, gpu)
        if refusal:
            return Failure.unsupported(refusal)
        build_failure = builds.failure_behind(cause) if builds else None
        known = build_failure or _recognise(cause, trace)
        if known:
            return known
    if isinstance(error, SystemExit):
        return Failure(Verdict.CRASHED, f"it called sys.exit:\n{trace}", Cause.EXITED)
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return Failure(Verdict.CRASHED, trace, Cause.OUT_OF_MEMORY)
    return Failure(Verdict.BUILD_ERROR if step == "load" else Verdict.CRASHED, trace)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and those that it was raised `from`. One that was merely being handled is not a cause."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _recognise(error: BaseException, trace: str) -> Failure | None:
    message = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, ModuleNotFoundError):
        reason = missing_module(error.name) if error.name else message
        return Failure(Verdict.UNSUPPORTED, reason, Cause.MISSING_PACKAGE)
    removed = removed_from_cute(error)
    if removed:
        return Failure(Verdict.UNSUPPORTED, removed, Cause.MISSING_PACKAGE)
    if NEEDS_GPU.search(message):
        return Failure(Verdict.UNSUPPORTED, f"it needs an NVIDIA GPU ({message})")
    if _OTHER_ARCHITECTURE.search(message):
        return Failure(Verdict.UNSUPPORTED, "it was built for another GPU architecture than this one")
    lacking = _TYPE_LACKING.search(message)
    if lacking:
        return MissingTritonType(lacking[1])
    fault = _GPU_FAULT.search(message)
    if fault:
        # Only the log has the traceback: it shows where the fault was noticed, not which kernel made it.
        return Failure(Verdict.CRASHED, f"a kernel faulted on the GPU: {fault[1]}", Cause.GPU_FAULT)
    if _COMPILER_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
        return Failure(Verdict.BUILD_ERROR, _triton_location(error) + trace)
    if _was_in_cute_compiler(error):
        return Failure(Verdict.BUILD_ERROR, re.sub(r"\x1b\[\d+m", "", trace))
    return None


def _triton_location(error: BaseException) -> str:
    """The entry's line for an error of Triton's, which counts lines from the start of a function."""
    innermost = error
    for cause in _causes(error):
        if hasattr(cause, "node"):
            innermost = cause
    source = getattr(innermost, "src", None)
    number = getattr(getattr(innermost, "node", None), "lineno", 0)
    place = source and os.path.isfile("submission.py") and EntryFiles().label(source, number)
    return f"{place}: the kernel did not compile\n" if place else ""


def _was_in_cute_compiler(error: BaseException) -> bool:
    """Whether the CuTe DSL was tracing or compiling a kernel, as against launching one."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name in ("generate_original_ir", "compile_and_cache") for frame, _ in frames)


def _entry_traceback(error: BaseException) -> str:
    """Format a traceback without the frames of the harness, importlib and the CuTe DSL's compiler."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [
            frame
            for frame in link.stack
            if not frame.filename.startswith(_OUR_FRAMES) and not _PLUMBING.search(frame.filename)
        ]
        link = link.__cause__ or link.__context__
    return "".join(report.format()).strip()
