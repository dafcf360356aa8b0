"""Builds an entry with no GPU: for `check`, and ahead of a batch. This side needs no torch."""

import dataclasses
import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from harness.builds.resources import CompiledKernel
from harness.common.locks import Progress
from harness.compat.dsl import imports
from harness.compat.features import emulation_would_help
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.launch.budget import Budget, budgets
from harness.launch.error_text import reported_failure
from harness.launch.launcher import Launcher
from harness.launch.process import WorkerProcess, blame_missing_feature, tampering
from harness.launch.staging import EntryFolder
from harness.model.device_kind import CPU, CUDA
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.verdict import Failure, Verdict
from harness.transport.channel import Message

# The time limit on an entry's own code between its builds, where nothing depends on its finishing.
_RUN_LIMIT_S = 20
_REPORT_LIMIT_BYTES = 256 << 20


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


def compile_only(
    launcher: Launcher, submission: Submission, options: Options, target: BuildTarget, progress: Progress
) -> Compiled:
    """Compile an entry's extensions by importing and calling it in a worker that has no GPU."""
    first, obstacle = _compile(launcher, submission, options, target, progress)
    if not (options.emulate and emulation_would_help(obstacle, target.gpu)):
        return first
    emulating = dataclasses.replace(options, tensor_cores=True)
    second, _ = _compile(launcher, submission, emulating, target, progress)
    second.duration_s += first.duration_s
    return second


def _compile(
    launcher: Launcher, submission: Submission, options: Options, target: BuildTarget, progress: Progress
) -> tuple[Compiled, str]:
    """Build in one worker. Return the outcome, and the obstacle if one made it `unsupported`."""
    compiled = Compiled()
    folder = EntryFolder(submission, compile_only=True)
    started = time.monotonic()
    obstacle = ""
    try:
        if submission.problem:
            raise Failure(Verdict.BUILD_ERROR, submission.problem)
        with folder.in_use(progress), open(os.memfd_create("report"), "rb") as report:
            no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
            with launcher.worker(submission, folder, options, no_gpu, progress) as worker:
                arguments = {"properties": target.properties, "link": target.for_a_run}
                launcher.start(worker, "compile_only", options, target.gpu, report.fileno(), **arguments)
                load_error, call_error = _import_and_call(worker, submission, options, target)
            compiled.notes = worker.notes
            compiled.sandbox = worker.sandbox
            compiled.log = folder.without_paths(worker.log)
            # An entry that may build, but whose call fails before any build, has not shown that it compiles.
            lines = _read_report(report)
            if call_error and submission.may_build and not lines:
                load_error = call_error
            _conclude(compiled, lines, load_error, call_error)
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
    compiled: Compiled, lines: Sequence[Message], load_error: Failure | None, call_error: Failure | None
) -> None:
    """Fill in `compiled` from the worker's report, and raise any Failure that is the entry's own fault.

    With no GPU an entry is bound to stop somewhere, so not every failure counts.
    """
    compiled.extensions = [_extension(line) for line in lines if "extension" in line]
    failed_builds = [line for line in lines if "verdict" in line]  # even those that the entry caught
    if failed_builds:
        is_unsupported = failed_builds[0]["verdict"] == Verdict.UNSUPPORTED
        verdict = Verdict.UNSUPPORTED if is_unsupported else Verdict.BUILD_ERROR
        raise reported_failure(verdict, str(failed_builds[0].get("reason")))
    first_error = load_error or call_error
    if first_error and first_error.verdict is Verdict.TIMEOUT:
        raise first_error
    if call_error and call_error.verdict is Verdict.BUILD_ERROR:  # of Triton or the CuTe DSL
        raise blame_missing_feature(call_error, compiled.notes)
    was_refused_before_any_build = compiled.notes.obstacle and not lines
    if call_error and call_error.verdict is Verdict.UNSUPPORTED and was_refused_before_any_build:
        raise call_error
    if load_error:
        used_mock = any("used" in line for line in lines)
        lacked_only_a_gpu = used_mock or load_error.verdict is Verdict.UNSUPPORTED
        if not (compiled.extensions and lacked_only_a_gpu):
            verdict = Verdict.BUILD_ERROR if load_error.verdict is Verdict.CRASHED else load_error.verdict
            failure = Failure(verdict, load_error.reason, details=load_error.details)
            raise blame_missing_feature(failure, compiled.notes)
    if not compiled.extensions:
        compiled.reason = (
            "Nothing was compiled: it called neither `load_inline` nor `load`, and no Triton or CuTe kernel."
        )
    elif load_error:
        last_line = load_error.reason.strip().rpartition("\n")[2]
        compiled.reason = f"With no GPU its import ended early, so any later build was missed: {last_line}"


def _extension(line: Message) -> Extension:
    try:
        kernels = [
            CompiledKernel(str(kernel.pop("name")), **{key: int(value) for key, value in kernel.items()})
            for kernel in line["kernels"]
        ]
        return Extension(str(line["extension"]), kernels, [*map(str, line["ptx"])])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise tampering("a malformed build report") from None
