"""The task's `reference` module, in the worker."""

import functools
import importlib
from types import ModuleType


@functools.cache
def task_reference() -> ModuleType:
    """Import it once, and keep it: a solution may have a file of the same name, which takes its place."""
    return importlib.import_module("reference")
