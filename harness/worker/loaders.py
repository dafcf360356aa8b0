"""Turning an entry's files into the function that is judged."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from harness.model.verdict import Failure, Verdict

Kernel = Callable[[Any], Any]
# Runs in the worker, in the folder where the entry's files lie, and raises a Failure if they hold no kernel.
EntryLoader = Callable[[], Kernel]


def _custom_kernel() -> Kernel:
    kernel: Kernel | None = getattr(importlib.import_module("submission"), "custom_kernel", None)
    if kernel is None:
        raise Failure(Verdict.BUILD_ERROR, "the file does not define `custom_kernel(data)`")
    if not callable(kernel):
        raise Failure(Verdict.BUILD_ERROR, f"`custom_kernel` is a {type(kernel).__name__}, not a function")
    return kernel


# By the name that a format gives as its `entry_loader`.
LOADERS: Mapping[str, EntryLoader] = {"custom_kernel": _custom_kernel}
