"""Turning a call of a tool into the arguments that a judge takes for it."""

from typing import Any

from harness.common.errors import UsageError
from harness.compat.targets import Target
from harness.launch.compile_only import BuildTarget
from harness.model.device_kind import kind_named
from harness.model.job import Options
from harness.model.shape import read_shape
from harness.model.submission import Submission
from harness.model.task import Shape, Task
from harness.model.tool_call import NCU, SANITIZERS, ToolCall


def tool_arguments(call: ToolCall, submission: Submission, options: Options, kind: str) -> tuple[Any, ...]:
    """Raises a UsageError if the call makes no sense on this kind of device."""
    program = call.nvidias_program
    if program and not kind_named(kind).is_gpu:
        raise UsageError(f"{program} needs an NVIDIA GPU, and the device is a CPU")
    if program and options.require_sandbox:
        raise UsageError(
            f"{program} cannot work under the sandbox's seccomp layer; leave out --require-sandbox"
        )
    if call.tool == "describe":
        return submission.task, described_shape(submission.task, options.shape, kind)
    if call.tool == "profile":
        return submission, options, call.setting == NCU
    if call.tool == "sanitize":
        if call.setting not in SANITIZERS:
            raise UsageError(f"the sanitizer's tools are {', '.join(SANITIZERS)}")
        return submission, options, call.setting
    targets = Target.named_in(call.setting)
    if not targets:
        raise UsageError(f"{call.setting!r:.40} is not a GPU target such as sm_100a or sm_90a")
    return submission, options, BuildTarget(targets[0])


def described_shape(task: Task, typed: str | None, kind: str) -> Shape:
    """The shape at which a task's tensors are shown: the one that was typed, or else its first."""
    return task.shapes[kind].first if typed is None else read_shape(typed, task, kind)
