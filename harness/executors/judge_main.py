"""What runs inside a judge's process. It imports torch only once the fork server is doing the same."""

import os
import select
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import MachineError, NeedsQuietHost, UsageError
from harness.common.imports import importing_torch
from harness.common.locks import Progress
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.model.verdict import Failure

if TYPE_CHECKING:
    from harness.judge.judge import DeviceJudge

# No worker inherits these, so they would give a reference another precision than an entry has.
_PRECISION_VARIABLES = ("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "NVIDIA_TF32_OVERRIDE")


def serve(descriptor: int) -> None:
    """Answer a `JudgeProcess`. A text is a report of progress, and a pair is the outcome of a request."""
    caller = Connection(descriptor)
    judge = None
    for name in _PRECISION_VARIABLES:
        os.environ.pop(name, None)
    threading.Thread(target=_exit_with_caller, args=(descriptor,), daemon=True).start()
    with suppress(EOFError, ConnectionError), ForkServer() as server:
        while True:
            method, arguments = caller.recv()
            try:
                if judge is None:
                    judge, cautions = _start(server, *arguments)
                    outcome: Any = judge.device.model, judge.device.kind, cautions
                else:
                    outcome = _perform(judge, method, arguments, caller.send)
            except (UsageError, MachineError, OSError, Failure) as error:
                outcome = error
            # A task's check can fault on a wrong result, and a process cannot use its GPU again after that.
            # A task's code can also patch torch, which must not reach the next task.
            is_usable = judge is not None and judge.device.works() and judge.originals.are_in_place()
            caller.send((outcome, is_usable))


def _start(
    server: ForkServer, competition: Competition, device: str, hidden: Sequence[Path]
) -> tuple["DeviceJudge", list[str]]:
    try:
        with importing_torch():
            from harness.compat.determinism import set_determinism_without_compiler
            from harness.device.select import cautions, select_device
            from harness.judge.judge import DeviceJudge
    except ImportError as error:
        raise UsageError(str(error)) from None
    set_determinism_without_compiler()
    sys.path.append(str(competition.root))  # a task's code may import a module that lies beside it
    chosen = select_device(device)
    return DeviceJudge(competition, chosen, Launcher(competition, server, hidden)), cautions(device, chosen)


def _perform(judge: "DeviceJudge", method: str, arguments: Sequence[Any], progress: Progress) -> Any:
    from harness.checking.describe import describe_tensors
    from harness.checking.validation import forget_if_broken
    from harness.judge.hidden import judge_with_hidden_tests
    from harness.launch.compile_only import compile_only
    from harness.tools.doctor.examine import examine
    from harness.tools.profiling.profile import for_outer_ncu, profile
    from harness.tools.profiling.sanitize import sanitize
    from harness.tools.profiling.session import Subject

    tools: dict[str, Callable[..., Any]] = {
        "profile": profile,
        "sanitize": sanitize,
        "outer_ncu": for_outer_ncu,
    }
    if method in tools:
        submission, options, *others = arguments
        subject = Subject(judge.launcher, judge.device, submission, options, progress)
        return tools[method](subject, *others)
    if method == "complete":
        submission, options, (unit, judged) = arguments
        if unit == judge.device.unit:  # since a speed-up compares two times on one card
            return _complete(judge, submission, options, judged, progress)
    if method in ("judge", "complete"):
        submission, options = arguments[:2]
        if options.validate_again:
            forget_if_broken(submission.task)
        judged = judge_with_hidden_tests(judge, submission, options, progress)
        return _complete(judge, submission, options, judged, progress)
    if method == "check":
        submission, options, target = arguments
        return compile_only(judge.launcher, submission, options, target, progress)
    if method == "describe":
        return [*describe_tensors(judge.device, *arguments, progress)]  # type: ignore[call-arg]
    if method == "doctor":
        return [*examine(judge, arguments, progress)]
    return getattr(judge, method)(*arguments, progress)


def _complete(
    judge: "DeviceJudge",
    submission: Submission,
    options: Options,
    judged: tuple[Run, Attachments],
    progress: Progress,
) -> tuple[Run, Attachments]:
    """Add to a run what takes further runs: its speed-up, and how it fares by the original check."""
    from harness.judge.original import with_original
    from harness.judge.speedup import with_speedup

    run, attachments = judged
    try:
        run = with_speedup(judge, submission, options, run, progress)
        return with_original(judge, submission, options, run, progress), attachments
    except NeedsQuietHost as error:
        error.judged = judge.device.unit, judged
        raise


def _exit_with_caller(descriptor: int) -> None:
    """End this process when the caller has gone: a run that no one waits for must not hold the device."""
    watcher = select.poll()
    watcher.register(descriptor, select.POLLRDHUP)
    watcher.poll()
    os._exit(0)
