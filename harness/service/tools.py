"""What runs an entry or a task without recording anything: compiling, profiling, and the doctor."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.common import clock, files
from harness.common.errors import UsageError
from harness.compat.targets import Target
from harness.executors.request import Request
from harness.launch.compile_only import BuildTarget, Compiled, compile_only
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher
from harness.model.events import Step
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.tool_call import NCU, ToolCall
from harness.model.verdict import Failure
from harness.service.backend import Backend, note_gaps
from harness.service.service import Service
from harness.tools.doctor.check import Check
from harness.tools.profiling.profile import Profile
from harness.tools.profiling.sanitize import Sanitized

__all__ = ["Compiled"]


def compile_each(
    backend: Backend, submissions: Sequence[Submission], options: Options, gpu: Target
) -> Iterator[Compiled]:
    """Compile entries for a GPU that need not be here. No judge is started, except on another machine."""
    if not isinstance(backend, Service) or backend.devices.is_remote:
        for submission in submissions:
            yield backend.use_tool(ToolCall("check", str(gpu)), submission, options)
        return
    with ForkServer() as server:
        launcher = Launcher(backend.competition, server, backend.hidden)
        for submission in submissions:

            def progress(text: str, name: str = submission.name) -> None:
                backend.listener(Step(name, text))

            progress("importing")
            compiled = compile_only(launcher, submission, options, BuildTarget(gpu), progress)
            note_gaps(backend.listener, compiled.sandbox)
            yield compiled


def profile(backend: Backend, submission: Submission, options: Options, ncu: bool) -> Profile:
    found: Profile = backend.use_tool(ToolCall("profile", NCU if ncu else ""), submission, options)
    note_gaps(backend.listener, found.outcome.sandbox)
    return found


def call_for_outer_ncu(service: Service, submission: Submission, options: Options) -> Failure | None:
    """Call an entry once at each shape, for an Nsight Compute that this command itself runs under."""
    request = Request(
        submission.name, "outer_ncu", (submission, options), options.patience_s(submission.task)
    )
    failure: Failure | None = service.executor.call(request)
    return failure


def sanitize(backend: Backend, submission: Submission, options: Options, tool: str) -> Sanitized:
    found: Sanitized = backend.use_tool(ToolCall("sanitize", tool), submission, options)
    note_gaps(backend.listener, found.outcome.sandbox)
    return found


def keep_report(backend: Backend, submission: Submission, suffix: str, content: bytes) -> Path | None:
    """Save what a profiler or the sanitizer wrote, if anything, under results/profiles/."""
    name = re.sub(r"[^\w.-]", "_", submission.name)[:40].lstrip(".-")
    file = backend.reports_folder / f"{name}-{re.sub('[-:]', '', clock.now())[:19]}{suffix}"
    if content:
        files.replace(file, content)
    return file if content else None


def describe(backend: Backend, task: Task, shape: str | None = None) -> list[dict[str, Any]]:
    """The tensors and plain values of a task, at a shape as `--shape` gives it, or else at its first."""
    try:
        return list(
            backend.use_tool(ToolCall("describe"), Submission.of_no_entry(task), Options(shape=shape))
        )
    except Failure as failure:
        raise UsageError(failure.reason) from None


def doctor(service: Service, tasks: Sequence[Task]) -> list[Check]:
    patience_s = max(map(Options().patience_s, tasks))
    return list(service.executor.call(Request("doctor", "doctor", tasks, patience_s)))


def warm_up(service: Service) -> None:
    """Do now what the first run would have to wait for."""
    patience_s = Options().patience_s(service.competition.default_task)
    service.executor.call(Request("kernelrank", "warm_up", (), patience_s))
