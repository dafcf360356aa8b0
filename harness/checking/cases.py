"""Inputs and what is expected of them, from the task's own code and the run's secret seed."""

import functools
import hashlib
import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.checking.checker import Checker, FunctionChecker, ToleranceChecker
from harness.checking.compare import Mismatch
from harness.checking.task_code import TaskCode
from harness.compat.features import NEEDS_GPU
from harness.compat.scaled_mm import ScaledMmEmulation
from harness.device.base import Device
from harness.formats.generating import generate
from harness.model.task import Shape, Task, Tolerance, shape_label
from harness.model.verdict import Failure, Verdict
from harness.transport.layout import copy_of
from harness.transport.tree import Skeleton, flatten, unflatten


@dataclass(frozen=True)
class Case:
    """The inputs of one call, and the reference's answer to them."""

    shape: Shape
    data: Any
    expected: Any  # None where the task has a check of its own

    @functools.cached_property
    def parts(self) -> tuple[Skeleton, list[torch.Tensor]]:
        return flatten(self.data)

    @property
    def inputs(self) -> list[torch.Tensor]:
        return self.parts[1]

    @functools.cached_property
    def outputs(self) -> list[torch.Tensor]:
        return flatten(self.expected)[1]

    def for_checking(self) -> "Case":
        """A copy without the inputs, if checking does not need them, so that their memory is freed."""
        return self if self.expected is None else Case(self.shape, None, self.expected)


class Cases:
    """Makes the cases of one run, and checks results against them. It runs the task's own code."""

    def __init__(
        self, task: Task, device: Device, run_seed: int, fixed: Mapping[str, int] | None = None
    ) -> None:
        """`fixed` gives some labels seeds of the caller's choosing."""
        self._code = TaskCode.of(task)
        try:
            generators = self._code.module(task.format.generator_module)
            references = self._code.module("reference")
            self._generate = getattr(generators, task.generator)
            self._check = getattr(references, task.check) if task.check else None
            # A task with a check of its own can do without a reference.
            self.has_reference = hasattr(references, task.reference) or not task.check
            self._reference: Any = getattr(references, task.reference) if self.has_reference else None
            self._work = getattr(generators, task.work) if task.work else None
        except (AttributeError, ImportError) as error:
            raise Failure(Verdict.HARNESS_ERROR, f"the task {task.name}: {error}") from None
        self._task = task
        self._device = device
        self._key = hashlib.sha256(str(run_seed).encode()).digest()
        self._reference_writes = False
        self._fixed = fixed or {}
        lacks_fp4 = not (device.target and device.target.is_blackwell)
        self._emulates = lacks_fp4 and any(b"_scaled_mm" in content for content in task.files.values())

    def make(self, shape: Shape, label: str, full_range: bool = False) -> Case:
        """Make the case called `label`. Its values tell an entry nothing of any other case's."""
        case = Case(shape, self._inputs(shape, label, full_range), None)
        self._require_portable(case)
        if self._check:
            return case
        versions = [tensor._version for tensor in case.inputs]
        given = (
            unflatten(case.parts[0], [*map(copy_of, case.inputs)]) if self._reference_writes else case.data
        )
        case = Case(shape, case.data, self.answer(shape, given))
        self._require_portable(case)
        if versions != [tensor._version for tensor in case.inputs]:  # the entry must not get what it wrote
            self._reference_writes = True
            return self.make(shape, label, full_range)
        return case

    def _inputs(self, shape: Shape, label: str, full_range: bool) -> Any:
        digest = hashlib.blake2b(label.encode(), key=self._key, digest_size=8).digest()
        seed = self._fixed.get(label, int.from_bytes(digest, "big") >> 64 - self._task.format.seed_bits)
        with self._in_task(shape):
            # Some generators take no seed, or draw part of their values without it.
            for seed_all in (torch.manual_seed, np.random.seed, random.seed):
                seed_all(seed % 2**32)
            sizes = {**shape, "full_range": True} if full_range else shape
            return generate(self._generate, sizes, seed=seed, device=self._device.torch_device)

    def answer(self, shape: Shape, data: Any) -> Any:
        """Call the task's reference."""
        with self._in_task(shape):
            return self._reference(data)

    def mismatch(self, case: Case, result: Any, tolerance: Tolerance) -> Mismatch | None:
        """Check a result. A task's own check may write to the case's inputs, so a case serves only once."""
        checker: Checker = ToleranceChecker(tolerance)
        if self._check:
            checker = FunctionChecker(functools.partial(self._call_check, case.shape))
        return checker.mismatch(case.data, case.expected, result)

    def _call_check(self, shape: Shape, data: Any, result: Any) -> Any:
        assert self._check is not None
        try:
            with self._in_task(shape):
                return self._check(data, result)
        except Failure as failure:
            cause = failure.__cause__
        if self.has_reference and self._device.works():
            # If the check cannot take the reference's answer either, it is at fault.
            answer = self.answer(shape, self.make(shape, "trial").data)
            data = self.make(shape, "trial").data
            with self._in_task(shape):
                self._check(data, answer)
        return f"it could not take the result: {type(cause).__name__}: {cause}"

    def work(self, shape: Shape) -> tuple[float, float]:
        """The operations and the bytes read that no entry can do without; zeros if not stated."""
        with self._in_task(shape):
            operations, read_bytes = self._work(**shape) if self._work else (0, 0)
            return float(operations), float(read_bytes)

    def _require_portable(self, case: Case) -> None:
        try:
            kinds = {tensor.device.type for tensor in (*case.inputs, *case.outputs)}
        except TypeError as error:
            raise Failure(
                Verdict.UNSUPPORTED, f"the task {self._task.name} cannot be judged: {error}"
            ) from None
        for kind in kinds - self._device.memory.keys():
            problem = f"makes its tensors on `{kind}`, and the device is {self._device.model}"
            raise Failure(Verdict.UNSUPPORTED, f"the task {self._task.name} {problem}")

    @contextmanager
    def _in_task(self, shape: Shape) -> Iterator[None]:
        try:
            with self._code.active(), ExitStack() as emulation:
                if self._emulates:
                    emulation.enter_context(
                        closing(ScaledMmEmulation(self._device.torch_device, lambda: None))
                    )
                yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            if self._device.kind == "cpu" and NEEDS_GPU.search(str(error)):
                raise Failure(
                    Verdict.UNSUPPORTED, f"the task {self._task.name} needs an NVIDIA GPU"
                ) from error
            where = f"the code of the task {self._task.name} failed at {shape_label(shape)}"
            raise Failure(Verdict.HARNESS_ERROR, f"{where}: {type(error).__name__}: {error}") from error
