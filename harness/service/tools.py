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
from harness.model.task import Shape, Task
from harness.model.verdict import Failure
from harness.service.service import Service
from harness.tools.doctor.check import Check
from harness.tools.profiling.profile import Profile
from harness.tools.profiling.sanitize import Sanitized

__all__ = ["Compiled"]


def compile_each(
    service: Service, submissions: Sequence[Submission], options: Options, gpu: Target
) -> Iterator[Compiled]:
    """Compile entries for a GPU that need not be here. No judge is started, except on another machine."""
    if service.devices.is_remote:
        for it in submissions:
            yield _ask(service, it.name, "check", it.task, it, options, BuildTarget(gpu))
        return
    with ForkServer() as server:
        launcher = Launcher(service.competition, server, service.hidden)
        for submission in submissions:

            def progress(text: str, name: str = submission.name) -> None:
                service.listener(Step(name, text))

            progress("importing")
            compiled = compile_only(launcher, submission, options, BuildTarget(gpu), progress)
            service.note_gaps(compiled.sandbox)
            yield compiled


def profile(service: Service, submission: Submission, options: Options, ncu: bool) -> Profile:
    if ncu:
        _require_tool_can_run(service, "ncu", options)
    found: Profile = _ask(service, submission.name, "profile", submission.task, submission, options, ncu)
    service.note_gaps(found.outcome.sandbox)
    return found


def call_for_outer_ncu(service: Service, submission: Submission, options: Options) -> Failure | None:
    """Call an entry once at each shape, for an Nsight Compute that this command itself runs under."""
    failure: Failure | None = _ask(
        service, submission.name, "outer_ncu", submission.task, submission, options
    )
    return failure


def sanitize(service: Service, submission: Submission, options: Options, tool: str) -> Sanitized:
    _require_tool_can_run(service, "compute-sanitizer", options)
    found: Sanitized = _ask(service, submission.name, "sanitize", submission.task, submission, options, tool)
    service.note_gaps(found.outcome.sandbox)
    return found


def keep_report(service: Service, submission: Submission, suffix: str, content: bytes) -> Path | None:
    """Save what a profiler or the sanitizer wrote, if anything, under results/profiles/."""
    name = re.sub(r"[^\w.-]", "_", submission.name)[:40].lstrip(".-")
    file = service.store.results / "profiles" / f"{name}-{re.sub('[-:]', '', clock.now())[:19]}{suffix}"
    if content:
        files.replace(file, content)
    return file if content else None


def describe(service: Service, task: Task, shape: Shape) -> list[dict[str, Any]]:
    """The tensors and plain values of a task at one shape."""
    try:
        return list(_ask(service, task.name, "describe", task, task, shape))
    except Failure as failure:
        raise UsageError(failure.reason) from None


def doctor(service: Service, tasks: Sequence[Task]) -> list[Check]:
    return list(_ask(service, "doctor", "doctor", max(tasks, key=Options().patience_s), *tasks))


def warm_up(service: Service) -> None:
    """Do now what the first run would have to wait for."""
    _ask(service, "kernelrank", "warm_up", service.competition.default_task)


def _ask(service: Service, subject: str, method: str, task: Task, *arguments: Any) -> Any:
    options = next((argument for argument in arguments if isinstance(argument, Options)), Options())
    return service.executor.call(Request(subject, method, arguments, options.patience_s(task)))


def _require_tool_can_run(service: Service, name: str, options: Options) -> None:
    if service.executor.kind != "cuda":
        raise UsageError(f"{name} needs an NVIDIA GPU, and the device is {service.executor.model}")
    if options.require_sandbox:
        raise UsageError(f"{name} cannot work under the sandbox's seccomp layer; leave out --require-sandbox")
