"""Building an entry with no GPU: for `check`, and ahead of a batch. No torch is needed on this side."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from harness.builds.resources import Kernel
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.launch.launcher import Launcher
from harness.launch.process import Budget, WorkerProcess, blame_missing_feature, budgets, tampering
from harness.launch.staging import EntryFolder
from harness.locks import Progress
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.verdict import Failure, Verdict
from harness.transport.channel import Message

# For what an entry does between its builds, where nothing depends on its finishing.
_PATIENCE_S = 20
_REPORT_LIMIT_BYTES = 256 << 20


@dataclass(frozen=True)
class BuildTarget:
    """What a rehearsal builds for."""

    gpu: Target | None
    properties: Mapping[str, Any] = field(default_factory=dict)
    for_a_run: bool = False  # one follows on this machine, so link, and leave a slow import for it to judge


@dataclass(frozen=True)
class Extension:
    name: str
    kernels: Sequence[Kernel]
    ptx: Sequence[str]  # for each CUDA source


@dataclass
class Compiled:
    verdict: Verdict = Verdict.BUILT
    reason: str = ""
    extensions: list[Extension] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    sandbox: list[str] | None = None
    log: str = ""
    duration_s: float = 0.0


def compile_only(
    launcher: Launcher, submission: Submission, options: Options, destination: BuildTarget, progress: Progress
) -> Compiled:
    compiled, folder, started = Compiled(), EntryFolder(submission, rehearsal=True), time.monotonic()
    try:
        if submission.problem:
            raise Failure(Verdict.BUILD_ERROR, submission.problem)
        with folder.in_use(progress), open(os.memfd_create("report"), "rb") as report:
            with launcher.worker(
                submission, folder, options, {"CUDA_VISIBLE_DEVICES": ""}, progress
            ) as worker:
                arguments = {"properties": destination.properties, "link": destination.for_a_run}
                launcher.start(worker, "compile_only", options, destination.gpu, report.fileno(), **arguments)
                at_import, at_call = _play(worker, submission, options, destination)
            compiled.notes, compiled.sandbox = worker.notes, worker.sandbox
            compiled.log = folder.without_paths(worker.log)
            # One that means to build, and fails before it does, has not shown that it can.
            lines = _lines(report)
            if at_call and submission.may_build and not lines:
                at_import = at_call
            _conclude(compiled, lines, at_import, at_call)
    except Failure as failure:
        compiled.verdict, compiled.reason = failure.verdict, failure.reason
    compiled.reason, compiled.duration_s = folder.without_paths(compiled.reason), time.monotonic() - started
    return compiled


def _play(
    worker: WorkerProcess, submission: Submission, options: Options, destination: BuildTarget
) -> tuple[Failure | None, Failure | None]:
    """How its import failed, and how one call did."""
    build = budgets(submission.task, options)[0]
    brief = Budget(_PATIENCE_S, Verdict.TIMEOUT, f"it ran for {_PATIENCE_S} s", compiling=build)
    shape = submission.task.shapes["cuda" if destination.gpu else "cpu"].tests[0]
    try:
        worker.ask("load", brief if destination.for_a_run else build)
    except Failure as failure:
        return failure, None
    try:
        worker.ask("try_call", brief, shape=shape)
    except Failure as failure:
        only_slow = failure.verdict is Verdict.TIMEOUT and build.spent_s < build.limit_s
        return None, Failure(Verdict.CRASHED, failure.reason) if only_slow else failure
    return None, None


def _lines(report: BinaryIO) -> list[Message]:
    report.seek(0)
    lines = []
    for text in report.read(_REPORT_LIMIT_BYTES).splitlines():
        with suppress(ValueError, RecursionError):  # a worker that was killed leaves half a line
            lines.append(json.loads(text))
    return [line for line in lines if isinstance(line, dict)]


def _conclude(
    compiled: Compiled, lines: Sequence[Message], at_import: Failure | None, at_call: Failure | None
) -> None:
    """Raises the Failure that is the entry's own. With no GPU it is bound to stop somewhere."""
    compiled.extensions = [_extension(line) for line in lines if "extension" in line]
    for line in lines:
        if "verdict" in line:  # even one that the entry caught
            verdict = Verdict.UNSUPPORTED if line["verdict"] == Verdict.UNSUPPORTED else Verdict.BUILD_ERROR
            raise Failure(verdict, str(line.get("reason")))
    stop = at_import or at_call
    if stop and stop.verdict is Verdict.TIMEOUT:
        raise stop
    misled = any("used" in line for line in lines)
    if at_import and not (compiled.extensions and (misled or at_import.verdict is Verdict.UNSUPPORTED)):
        failure = at_import if at_import.verdict is not Verdict.CRASHED else None
        raise blame_missing_feature(failure or Failure(Verdict.BUILD_ERROR, at_import.reason), compiled.notes)
    if not compiled.extensions:
        compiled.reason = "Nothing was compiled: it did not call `load_inline` or `load`."
    elif at_import:
        cause = at_import.reason.strip().rpartition("\n")[2]
        compiled.reason = f"With no GPU its import ended early, so any later build was missed: {cause}"


def _extension(line: Message) -> Extension:
    try:
        kernels = [
            Kernel(str(kernel.pop("name")), **{key: int(value) for key, value in kernel.items()})
            for kernel in line["kernels"]
        ]
        return Extension(str(line["extension"]), kernels, [*map(str, line["ptx"])])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise tampering("a report that no compiler gave") from None
