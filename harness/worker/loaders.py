"""Turning an entry's files into the function that is judged."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

from harness.compat.fake_gpu import RedirectToCpu
from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.worker.solutions import load_solution
from harness.worker.task_module import task_reference

Kernel = Callable[[Any], Any]
# Runs in the worker, in the folder where the entry's files lie, and raises a Failure if they hold no kernel.
EntryLoader = Callable[[], Kernel]


def _custom_kernel() -> Kernel:
    entry = importlib.import_module("submission")
    kernel: Kernel | None = getattr(entry, "custom_kernel", None)
    if kernel is None and hasattr(entry, "SOLUTION"):
        problem = "it is a solution of SOL-ExecBench or flashinfer-trace; give its problem's path with --task"
        raise Failure(Verdict.BUILD_ERROR, problem, Cause.NO_ENTRY_POINT)
    if kernel is None:
        raise Failure(
            Verdict.BUILD_ERROR, "the file does not define `custom_kernel(data)`", Cause.NO_ENTRY_POINT
        )
    if not callable(kernel):
        raise Failure(
            Verdict.BUILD_ERROR,
            f"`custom_kernel` is a {type(kernel).__name__}, not a function",
            Cause.NO_ENTRY_POINT,
        )
    return kernel


def _model_new() -> Kernel:
    """Load KernelBench's `ModelNew`, which can use the problem's globals without importing them."""
    reference = task_reference()
    spec = importlib.util.find_spec("submission")
    assert spec is not None and spec.loader is not None
    entry = importlib.util.module_from_spec(spec)
    sys.modules["submission"] = entry
    vars(entry).update({name: value for name, value in vars(reference.problem).items() if name[:2] != "__"})
    spec.loader.exec_module(entry)
    if not callable(getattr(entry, "ModelNew", None)):
        raise Failure(
            Verdict.BUILD_ERROR, "the file does not define the class `ModelNew`", Cause.NO_ENTRY_POINT
        )
    kernel: Kernel = reference.kernel_of(entry.ModelNew)
    return kernel


def as_if_on_gpu(load: EntryLoader) -> EntryLoader:
    """Load and call an entry so that tensors on the CPU pass for the GPU's."""

    def load_redirected() -> Kernel:
        with RedirectToCpu():
            kernel = load()

        def redirected(data: Any) -> Any:
            with RedirectToCpu():
                return kernel(data)

        return redirected

    return load_redirected


# By the name that a format gives as its `entry_loader`.
LOADERS: Mapping[str, EntryLoader] = {
    "custom_kernel": _custom_kernel,
    "ModelNew": _model_new,
    "file::function": load_solution,
}
