"""Calling a task's generator, reference and check. What goes wrong in them is the task's fault."""

import importlib
import random
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.builds.activity import is_building
from harness.checking.seeds import Seed
from harness.checking.task_code import TaskCode
from harness.checking.time_limit import OutOfTime, time_limit
from harness.compat.features import NEEDS_GPU
from harness.compat.scaled_mm import ScaledMmEmulation
from harness.device.base import Device, Reading, Stopwatch
from harness.formats.generating import generate
from harness.launch.error_text import read_error_text
from harness.model.cause import Cause
from harness.model.job import LONGEST_LIMIT_S
from harness.model.task import Shape, Task, shape_label
from harness.model.verdict import Failure, FailureDetails, Verdict
from harness.transport.forms import copy_of, packed_copy
from harness.transport.inputs import Inputs
from harness.transport.paths import updated_in
from harness.transport.tree import flatten, unflatten

# A short limit is meant for kernels, and a first call of any code also starts CUDA and loads libraries.
_SHORTEST_LIMIT_S = 10
# Not `torch.manual_seed`, which formats a stack trace for each kind of accelerator that is not in use.
_SEEDERS = (torch.default_generator.manual_seed, torch.cuda.manual_seed_all, np.random.seed, random.seed)
# Makes a context for one call of the task's code, such as a mode of torch's.
CallSetting = Callable[[], AbstractContextManager[object]]


class Outcome(NamedTuple):
    """All that a call produces: what it returned, and the inputs that `updates` names, by path."""

    result: Any
    updates: dict[str, Any]


class BrokenTask(Failure):
    """A `harness-error` that the task would give again, whatever the entry."""

    def __init__(self, reason: str, details: FailureDetails | None = None) -> None:
        super().__init__(Verdict.HARNESS_ERROR, reason, Cause.BROKEN_TASK, details)

    def __reduce__(self) -> tuple[type, tuple[str, FailureDetails]]:
        return BrokenTask, (self.reason, self.details)


class TaskFunctions:
    """A task's functions, each called with the task's own modules and settings, under its time limit."""

    def __init__(self, task: Task, device: Device, run_limit_s: float | None = None) -> None:
        self.task = task
        self.device = device
        self.code = TaskCode.of(task)
        self.limit_s = max(_SHORTEST_LIMIT_S, task.run_limit_s, run_limit_s or 0)
        lacks_fp4 = not (device.target and device.target.is_blackwell)
        self._emulates = lacks_fp4 and any(b"scaled_mm" in content for content in task.files.values())
        generators = self._import(task.format.generator_module)
        references = self._import("reference")
        # A task with a check of its own can do without a reference.
        self.has_reference = hasattr(references, task.reference) or not task.check or bool(task.updates)
        try:
            self._generate = getattr(generators, task.generator)
            self._check: Any = task.check and getattr(references, task.check)
            self._reference: Any = self.has_reference and getattr(references, task.reference)
            self._fp64_reference: Any = task.fp64_reference and getattr(references, task.fp64_reference)
            self._prepare: Any = task.prepare and getattr(references, task.prepare)
            self._weight_bytes: Any = task.weight_bytes and getattr(references, task.weight_bytes)
            self._work: Any = task.work and getattr(generators, task.work)
        except AttributeError as error:
            raise Failure(
                Verdict.HARNESS_ERROR, f"the task {task.name}: {error}", Cause.BROKEN_TASK
            ) from None

    def prepare(self) -> None:
        """Do what needs no device of the reference's first call."""
        if self.code.hung_at:  # which the next call reports
            return
        with self._as_task_failure(f"the code of the task {self.task.name} failed"):
            self._prepare()

    def generate(
        self, shape: Shape, seed: int, full_range: bool = False, setting: CallSetting = nullcontext
    ) -> Inputs:
        """Call the task's generator."""
        sizes = {**shape, "full_range": True} if full_range else shape
        with self._running(shape):
            # Some generators take no seed, or draw part of their values without it.
            for seed_all in _SEEDERS:
                seed_all((seed.secret if isinstance(seed, Seed) else seed) % 2**32)
            with setting():
                data = generate(self._generate, sizes, seed=seed, device=self.device.torch_device)
            try:
                inputs = Inputs(data)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                raise self._unsupported(f"its inputs cannot cross between processes: {error}") from None
        self._require_on_device(inputs.tensors)
        return inputs

    def copy(self, shape: Shape, inputs: Inputs) -> Any:
        """Make an argument like that of `inputs`, in memory of its own."""
        return self.rebuild(shape, inputs, inputs.recipe.tensors([it.clone() for it in inputs.regions]))

    def rebuild(self, shape: Shape, inputs: Inputs, tensors: Sequence[torch.Tensor]) -> Any:
        """Make an argument like that of `inputs`, around other tensors."""
        with self._running(shape):
            return inputs.recipe.data(tensors)

    def call_reference(
        self, shape: Shape, data: Any, setting: CallSetting = nullcontext, in_fp64: bool = False
    ) -> Any:
        reference = self._fp64_reference if in_fp64 and self._fp64_reference else self._reference
        with self._running(shape), setting():
            return reference(data)

    def time_reference(self, shape: Shape, data: Any, stopwatch: Stopwatch, delay_us: float) -> Reading:
        with self._running(shape):
            return stopwatch.time(lambda: self._reference(data), lambda result: None, delay_us)

    def weight_bytes(self) -> int:
        """The memory that the reference holds between its calls, once it has made one."""
        with self._as_task_failure(f"the code of the task {self.task.name} failed"):
            return int(self._weight_bytes())

    def answer(self, shape: Shape, data: Any) -> Outcome:
        """Call the task's reference, which may write to `data`. The outcome shares no memory with either."""
        result = self.call_reference(shape, data)
        try:
            skeleton, tensors = flatten((result, updated_in(data, self.task.updates)))
        except TypeError as error:
            raise self._unsupported(f"in its reference's result, {error}") from None
        self._require_on_device(tensors)
        copy = copy_of if self.task.check else packed_copy
        return Outcome(*unflatten(skeleton, [copy(tensor) for tensor in tensors]))

    def check(self, shape: Shape, data: Any, result: Any) -> Any:
        """Call the task's own check."""
        with self._running(shape):
            return self._check(data, result)

    def work(self, shape: Shape) -> tuple[float, float]:
        """The operations and the bytes read that no entry can do without; zeros if not stated."""
        with self._running(shape):
            operations, read_bytes = self._work(**shape) if self._work else (0, 0)
            return float(operations), float(read_bytes)

    def _import(self, name: str) -> Any:
        with self._as_task_failure(f"the task {self.task.name}: {name}.py did not import"):
            return importlib.import_module(name)

    @contextmanager
    def _running(self, shape: Shape) -> Iterator[None]:
        what = f"the code of the task {self.task.name} failed at {shape_label(shape)}"
        hung_at = self.code.hung_at
        if hung_at:
            self.code.hung_at = ""
            raise self._too_slow(what, hung_at)
        with self._as_task_failure(what), ExitStack() as emulation:
            if self._emulates:
                emulation.enter_context(closing(ScaledMmEmulation(self.device.torch_device, lambda: None)))
            yield
            if self.device.traits.is_gpu:  # so that its kernels count against its limit too
                torch.cuda.synchronize(self.device.torch_device)

    @contextmanager
    def _as_task_failure(self, what: str) -> Iterator[None]:
        """Run the task's code under its time limit, and turn an error there into the task's failure."""
        code = self.code
        limit_s = min(self.limit_s, LONGEST_LIMIT_S)
        build_limit_s = min(self.task.build_limit_s, LONGEST_LIMIT_S)

        def task_is_building(frame: FrameType | None) -> bool:
            return is_building(code.frames_in(frame))

        try:
            with code.active(), time_limit(limit_s, build_limit_s, task_is_building, code.stack_file):
                yield
        except (torch.OutOfMemoryError, Failure):
            raise
        except (Exception, SystemExit, OutOfTime) as error:
            line = code.line_in("".join(reversed(traceback.format_tb(error.__traceback__))))
            if isinstance(error, OutOfTime):
                raise self._too_slow(what, line) from error
            if not self.device.traits.is_gpu and NEEDS_GPU.search(str(error)):
                reason = f"the task {self.task.name} needs an NVIDIA GPU"
                raise Failure(Verdict.UNSUPPORTED, reason, Cause.UNSUPPORTED_TASK) from error
            raised = f"{type(error).__name__}: {error}"
            if line:
                raised += f" ({line})"
            details = replace(read_error_text(raised), task_error=raised)
            raise Failure(Verdict.HARNESS_ERROR, f"{what}: {raised}", Cause.BROKEN_TASK, details) from error

    def _too_slow(self, what: str, line: str) -> BrokenTask:
        where = f", and was stopped in {line}" if line else ""
        problem = f"it did not finish within its time limit of {self.limit_s:g} s{where}"
        return BrokenTask(f"{what}: {problem}", FailureDetails(task_error=problem))

    def _require_on_device(self, tensors: list[torch.Tensor]) -> None:
        other_devices = {tensor.device.type for tensor in tensors} - self.device.memory.keys()
        if other_devices:
            problem = f"it makes its tensors on `{min(other_devices)}`, and the device is {self.device.model}"
            raise self._unsupported(problem)

    def _unsupported(self, problem: str) -> Failure:
        reason = f"the task {self.task.name} cannot be judged: {problem}"
        return Failure(Verdict.UNSUPPORTED, reason, Cause.UNSUPPORTED_TASK)
