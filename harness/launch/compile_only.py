"""Builds an entry with no GPU: for `check`, and ahead of a batch. This side needs no torch."""

import dataclasses
import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from harness.builds.resources import Kernel
from harness.common.locks import Progress
from harness.compat.dsl import imports
from harness.compat.features import NOT_ON_THIS_GPU, emulation_would_help
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.launch.launcher import Launcher
from harness.launch.process import Budget, WorkerProcess, blame_missing_feature, budgets, tampering
from harness.launch.staging import EntryFolder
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
    kernels: Sequence[Kernel]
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
    first = _compile(launcher, submission, options, target, progress)
    refused = first.verdict is Verdict.UNSUPPORTED and emulation_would_help(first.reason, target.gpu)
    if not (refused and options.emulate):
        return first
    second = _compile(launcher, submission, dataclasses.replace(options, tensor_cores=True), target, progress)
    second.duration_s += first.duration_s
    return second


def _compile(
    launcher: Launcher, submission: Submission, options: Options, target: BuildTarget, progress: Progress
) -> Compiled:
    compiled, folder, started = Compiled(), EntryFolder(submission, compile_only=True), time.monotonic()
    try:
        if submission.problem:
            raise Failure(Verdict.BUILD_ERROR, submission.problem)
        with folder.in_use(progress), open(os.memfd_create("report"), "rb") as report:
            with launcher.worker(
                submission, folder, options, {"CUDA_VISIBLE_DEVICES": ""}, progress
            ) as worker:
                arguments = {"properties": target.properties, "link": target.for_a_run}
                launcher.start(worker, "compile_only", options, target.gpu, report.fileno(), **arguments)
                load_error, call_error = _import_and_call(worker, submission, options, target)
            compiled.notes, compiled.sandbox = worker.notes, worker.sandbox
            compiled.log = folder.without_paths(worker.log)
            # An entry that may build, but whose call fails before any build, has not shown that it compiles.
            lines = _read_report(report)
            if call_error and submission.may_build and not lines:
                load_error = call_error
            _conclude(compiled, lines, load_error, call_error)
    except Failure as failure:
        compiled.verdict, compiled.reason = failure.verdict, failure.reason
    compiled.reason, compiled.duration_s = folder.without_paths(compiled.reason), time.monotonic() - started
    return compiled


def _import_and_call(
    worker: WorkerProcess, submission: Submission, options: Options, target: BuildTarget
) -> tuple[Failure | None, Failure | None]:
    """Import the entry and call it once. Return the failure of each step, or None."""
    build = budgets(submission.task, options)[0]
    short = Budget(_RUN_LIMIT_S, Verdict.TIMEOUT, f"it ran for {_RUN_LIMIT_S} s", compiling=build)
    compiles_in_call = not target.for_a_run and any(
        imports(submission.code, it) for it in ("triton", "cutlass")
    )
    shapes = submission.task.shapes["cuda" if target.gpu else "cpu"]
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
    for line in lines:
        if "verdict" in line:  # even one that the entry caught
            verdict = Verdict.UNSUPPORTED if line["verdict"] == Verdict.UNSUPPORTED else Verdict.BUILD_ERROR
            raise Failure(verdict, str(line.get("reason")))
    stop = load_error or call_error
    if stop and stop.verdict is Verdict.TIMEOUT:
        raise stop
    if call_error and call_error.verdict is Verdict.BUILD_ERROR:  # of Triton or the CuTe DSL
        raise blame_missing_feature(call_error, compiled.notes)
    unsupported = call_error if call_error and call_error.verdict is Verdict.UNSUPPORTED else None
    if unsupported and ((compiled.notes.obstacle and not lines) or NOT_ON_THIS_GPU in unsupported.reason):
        raise unsupported
    used_mock = any("used" in line for line in lines)
    if load_error and not (compiled.extensions and (used_mock or load_error.verdict is Verdict.UNSUPPORTED)):
        verdict = Verdict.BUILD_ERROR if load_error.verdict is Verdict.CRASHED else load_error.verdict
        raise blame_missing_feature(Failure(verdict, load_error.reason), compiled.notes)
    if not compiled.extensions:
        compiled.reason = (
            "Nothing was compiled: it called neither `load_inline` nor `load`, and no Triton or CuTe kernel."
        )
    elif load_error:
        cause = load_error.reason.strip().rpartition("\n")[2]
        compiled.reason = f"With no GPU its import ended early, so any later build was missed: {cause}"


def _extension(line: Message) -> Extension:
    try:
        kernels = [
            Kernel(str(kernel.pop("name")), **{key: int(value) for key, value in kernel.items()})
            for kernel in line["kernels"]
        ]
        return Extension(str(line["extension"]), kernels, [*map(str, line["ptx"])])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise tampering("a malformed build report") from None
