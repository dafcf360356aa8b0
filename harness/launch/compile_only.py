"""Builds an entry with no GPU: for `check`, and ahead of a batch. This side needs no torch."""

import dataclasses
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from harness.builds.resources import CompiledKernel
from harness.common.locks import Progress
from harness.common.memory_files import memory_file
from harness.compat.dsl import imports, names_package
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.launch.budget import Budget, budgets
from harness.launch.error_text import reported_failure
from harness.launch.launcher import Launcher
from harness.launch.process import WorkerProcess, blame_missing_feature, tampering
from harness.launch.staging import EntryFolder
from harness.model.cause import Cause
from harness.model.device_kind import CPU, CUDA
from harness.model.job import Options
from harness.model.obstacle import Obstacle
from harness.model.submission import Submission
from harness.model.verdict import Failure, Verdict
from harness.transport.channel import Message

# The time limit on an entry's own code between its builds, where nothing depends on its finishing.
_RUN_LIMIT_S = 20
_REPORT_LIMIT_BYTES = 256 << 20
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_MISTAKES = ("NameError", "UnboundLocalError", "SyntaxError", "IndentationError")
# Compilers that ask a real GPU what to build, by their packages.
_NEED_A_GPU = {"helion": "Helion", "tilelang": "TileLang", "cupy": "CuPy", "numba": "Numba", "warp": "Warp"}
_USES_TORCH_COMPILE = re.compile(r"^[^#\n]*\btorch\.compile\b", re.MULTILINE)
_NOTHING_TO_COMPILE = (
    "it called neither `load_inline` nor `load`, and no Triton or CuTe kernel. `make eval` judges it"
)


@dataclass(frozen=True)
class BuildTarget:
    """The GPU that a compile-only build is for."""

    gpu: Target | None
    properties: Mapping[str, Any] = field(default_factory=dict)
    for_a_run: bool = False  # a run follows here, so link, and leave a slow import for that run to judge


@dataclass(frozen=True)
class Extension:
    """One compiled extension: its kernels and its PTX."""

    name: str
    kernels: Sequence[CompiledKernel]
    ptx: Sequence[str]  # for each CUDA source


@dataclass
class Compiled:
    """The outcome of a compile-only build."""

    verdict: Verdict = Verdict.BUILT
    reason: str = ""
    extensions: list[Extension] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    sandbox: list[str] | None = None
    log: str = ""
    duration_s: float = 0.0
    import_has_failed: bool = False  # with a `build-error`


def compile_only(
    launcher: Launcher, submission: Submission, options: Options, target: BuildTarget, progress: Progress
) -> Compiled:
    """Compile an entry's extensions by importing and calling it in a worker that has no GPU."""
    first, obstacle = _compile(launcher, submission, options, target, progress)
    if not (options.emulate and obstacle and obstacle.is_emulable):
        return first
    emulating = dataclasses.replace(options, tensor_cores=True)
    second, _ = _compile(launcher, submission, emulating, target, progress)
    second.duration_s += first.duration_s
    return second


def _compile(
    launcher: Launcher, submission: Submission, options: Options, target: BuildTarget, progress: Progress
) -> tuple[Compiled, Obstacle | None]:
    """Build in one worker. Return the outcome, and the obstacle if one made it `unsupported`."""
    compiled = Compiled()
    folder = EntryFolder(submission, compile_only=True)
    started = time.monotonic()
    obstacle = None
    try:
        if submission.problem:
            raise Failure(Verdict.BUILD_ERROR, submission.problem)
        with folder.in_use(progress), open(memory_file("report"), "rb") as report:
            with launcher.worker(submission, folder, options, NO_GPU, progress) as worker:
                arguments = {"properties": target.properties, "link": target.for_a_run}
                launcher.begin(worker, "compile_only", options, target.gpu, report.fileno(), **arguments)
                launcher.await_start(worker, options)
                load_error, call_error = _import_and_call(worker, submission, options, target)
            compiled.import_has_failed = bool(load_error and load_error.verdict is Verdict.BUILD_ERROR)
            compiled.notes = worker.notes
            compiled.sandbox = worker.sandbox
            compiled.log = folder.without_paths(worker.log)
            _conclude(compiled, _read_report(report), load_error, call_error, _unchecked_part(submission))
    except Failure as failure:
        compiled.verdict = failure.verdict
        compiled.reason = failure.reason
        obstacle = failure.details.obstacle
    compiled.reason = folder.without_paths(compiled.reason)
    compiled.duration_s = time.monotonic() - started
    return compiled, obstacle


def _import_and_call(
    worker: WorkerProcess, submission: Submission, options: Options, target: BuildTarget
) -> tuple[Failure | None, Failure | None]:
    """Import the entry and call it once. Return the failure of each step, or None."""
    build = budgets(submission.task, options)[0]
    short = Budget(_RUN_LIMIT_S, Verdict.TIMEOUT, f"it ran for {_RUN_LIMIT_S} s", compiling=build)
    uses_dsl = (imports(submission.code, package) for package in ("triton", "cutlass"))
    compiles_in_call = not target.for_a_run and any(uses_dsl)
    kind = CUDA if target.gpu else CPU
    shapes = submission.task.shapes[kind.name]
    try:
        worker.ask("load", short if target.for_a_run else build)
    except Failure as failure:
        return failure, None
    if target.for_a_run and not shapes.tests:  # a benchmark's inputs, in each of many builds, may not fit
        return None, None
    try:
        worker.ask("try_call", build if compiles_in_call else short, shape=shapes.first)
    except Failure as failure:
        only_slow = failure.verdict is Verdict.TIMEOUT and build.spent_s < build.limit_s
        return None, Failure(Verdict.CRASHED, failure.reason) if only_slow else failure
    return None, None


def _read_report(report: BinaryIO) -> list[Message]:
    report.seek(0)
    lines = []
    for text in report.read(_REPORT_LIMIT_BYTES).splitlines():
        with suppress(ValueError, RecursionError):  # a worker that was killed leaves half a line
            lines.append(json.loads(text))
    return [line for line in lines if isinstance(line, dict)]


def _conclude(
    compiled: Compiled,
    lines: Sequence[Message],
    load_error: Failure | None,
    call_error: Failure | None,
    unchecked: str,
) -> None:
    """Fill in `compiled` from the worker's report, and raise any Failure that is the entry's own fault.

    With no GPU an entry is bound to stop somewhere, so not every failure counts.
    """
    compiled.extensions = [_extension(line) for line in lines if "extension" in line]
    failed_builds = [line for line in lines if "verdict" in line]  # even those that the entry caught
    if failed_builds:
        is_unsupported = failed_builds[0]["verdict"] == Verdict.UNSUPPORTED
        verdict = Verdict.UNSUPPORTED if is_unsupported else Verdict.BUILD_ERROR
        raise reported_failure(verdict, failed_builds[0])
    first_error = load_error or call_error
    if first_error and first_error.verdict is Verdict.TIMEOUT:
        raise first_error
    if call_error and call_error.verdict is Verdict.BUILD_ERROR:  # of Triton or the CuTe DSL
        raise blame_missing_feature(call_error, compiled.notes)
    if load_error:
        used_mock = any("used" in line for line in lines)
        lacked_only_a_gpu = used_mock or load_error.verdict is Verdict.UNSUPPORTED
        if _is_mistake(load_error) or not (compiled.extensions and lacked_only_a_gpu):
            raise _as_build_failure(load_error, compiled.notes)
    if call_error and (_is_mistake(call_error) or not (compiled.extensions or unchecked)):
        raise _as_build_failure(call_error, compiled.notes)
    if not compiled.extensions:
        raise Failure(Verdict.UNSUPPORTED, f"Nothing was compiled: {unchecked or _NOTHING_TO_COMPILE}.")
    caveats = [f"Not all of it was compiled: {unchecked}."] if unchecked else []
    if first_error:
        step = "import" if load_error else "call"
        last_line = first_error.reason.strip().rpartition("\n")[2]
        caveats.append(f"With no GPU its {step} ended early, so any later build was missed: {last_line}")
    compiled.reason = "\n".join(caveats)


def _is_mistake(error: Failure) -> bool:
    """Whether an error would be the same with a GPU. Any other may come of the mocks."""
    return error.cause is Cause.MISSING_PACKAGE or error.details.error_line.startswith(_MISTAKES)


def _as_build_failure(error: Failure, notes: Notes) -> Failure:
    verdict = Verdict.BUILD_ERROR if error.verdict is Verdict.CRASHED else error.verdict
    return blame_missing_feature(Failure(verdict, error.reason, details=error.details), notes)


def _unchecked_part(submission: Submission) -> str:
    """Name a compiler that an entry uses and `check` cannot drive. Return "" if there is none."""
    used = [name for package, name in _NEED_A_GPU.items() if names_package(submission.code, package)]
    if _USES_TORCH_COMPILE.search(submission.code):
        used.append("`torch.compile`")
    return f"`check` cannot compile for {' or '.join(used)}; a run on a GPU does" if used else ""


def _extension(line: Message) -> Extension:
    try:
        kernels = [
            CompiledKernel(str(kernel.pop("name")), **{key: int(value) for key, value in kernel.items()})
            for kernel in line["kernels"]
        ]
        return Extension(str(line["extension"]), kernels, [*map(str, line["ptx"])])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise tampering("a malformed build report") from None
