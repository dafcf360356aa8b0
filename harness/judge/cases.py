"""Inputs and their expected outputs, from the task's own code and the run's secret seed."""

import functools
import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.competition.task import Shape, Task, shape_label
from harness.errors import UsageError
from harness.transport.tree import flatten
from harness.verdict import Failure, Verdict


@dataclass(frozen=True)
class Case:
    data: Any
    expected: Any

    @functools.cached_property
    def inputs(self) -> list[torch.Tensor]:
        return flatten(self.data)[1]

    @functools.cached_property
    def outputs(self) -> list[torch.Tensor]:
        return flatten(self.expected)[1]


class Cases:
    def __init__(self, task: Task, device: torch.device, run_seed: int) -> None:
        generators, references = _modules(task.root)
        try:
            self._generate = getattr(generators, task.generator)
            self._reference = getattr(references, task.reference)
            self._work = getattr(generators, task.work) if task.work else None
        except AttributeError as error:
            raise UsageError(f"tasks/{task.name}.yml: {error}") from None
        self._task = task
        self._device = device
        self._key = hashlib.sha256(str(run_seed).encode()).digest()

    def make(self, shape: Shape, label: str, full_range: bool = False) -> Case:
        """The case called `label`. Its values tell an entry nothing of any other case's."""
        digest = hashlib.blake2b(label.encode(), key=self._key, digest_size=8).digest()
        extra = {"full_range": True} if full_range else {}
        with self._blame_task(shape):
            data = self._generate(
                **shape, seed=int.from_bytes(digest, "big") >> 1, device=self._device, **extra
            )
        return self.answer(shape, data)

    def answer(self, shape: Shape, data: Any) -> Case:
        with self._blame_task(shape):
            return Case(data, self._reference(data))

    def work(self, shape: Shape) -> tuple[float, float]:
        """The operations and the bytes read that no entry can do without; zeros if not stated."""
        with self._blame_task(shape):
            operations, read_bytes = self._work(**shape) if self._work else (0, 0)
            return float(operations), float(read_bytes)

    @contextmanager
    def _blame_task(self, shape: Shape) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            where = f"the code of the task {self._task.name} failed at {shape_label(shape)}"
            raise Failure(Verdict.HARNESS_ERROR, f"{where}: {type(error).__name__}: {error}") from error


@functools.cache
def _modules(root: Path) -> tuple[ModuleType, ModuleType]:
    """task.py and reference.py, which go by those names only while they are being imported."""
    names = ("task", "reference")
    displaced = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    try:
        for name in names:
            path = root / f"{name}.py"
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            try:
                exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
            except Exception as error:
                raise UsageError(f"{path.name} did not import: {type(error).__name__}: {error}") from None
        return sys.modules["task"], sys.modules["reference"]
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(displaced)
