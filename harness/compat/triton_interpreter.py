"""Runs an entry's Triton kernels on the CPU, in Triton's own interpreter."""

import dataclasses
import importlib
import inspect
import math
import os
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from harness.compat.notes import Notes
from harness.compat.triton_floats import mend_narrow_floats

# Each takes some milliseconds, and an entry is called many times.
_MOST_PROGRAMS = 20_000
_LACKING = {
    "create_inline_asm": "inline assembly",
    "create_extern_elementwise": "a function of libdevice",
}


def interpret_triton(notes: Notes) -> None:
    """Have Triton interpret the kernels that are defined from now on. What it lacks is refused by name."""

    def refuse(what: str) -> NoReturn:
        raise notes.refuse(f"it uses {what}, which Triton's interpreter lacks, so it needs an NVIDIA GPU")

    def refusal(what: str) -> Callable[..., NoReturn]:
        return lambda *args, **kwargs: refuse(what)

    os.environ["TRITON_INTERPRET"] = "1"
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    builder = interpreter.InterpreterBuilder
    for method, what in _LACKING.items():
        setattr(builder, method, refusal(what))
    builder.__getattr__ = lambda self, name: _missing(name, refuse)
    libdevice = importlib.import_module("triton.language.extra.libdevice")
    for name, _ in inspect.getmembers(libdevice, inspect.isfunction):
        setattr(libdevice, name, refusal(f"libdevice's `{name}`"))
    mend_narrow_floats(interpreter, refuse)
    # A third of its time would go on checks for overflow, whose results it reads only when debugging.
    options = interpreter.interpreter_builder.options
    interpreter.interpreter_builder.options = dataclasses.replace(options, sanitize_overflow=False)
    _limit_launches(interpreter, notes)
    _patch_once_a_launch(interpreter)
    _skip_tuning(importlib.import_module("triton.runtime.autotuner").Autotuner)


def _missing(name: str, refuse: Callable[[str], NoReturn]) -> NoReturn:
    if name.startswith("create_"):
        refuse(f"the operation `{name.removeprefix('create_')}`")
    raise AttributeError(name)


def _limit_launches(interpreter: Any, notes: Notes) -> None:
    """Refuse a launch that would take too long, and let the others see their tensors as they are."""
    launch = interpreter.GridExecutor.__call__
    set_grid = interpreter.InterpreterBuilder.set_grid_dim

    def plain_launch(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return launch(*args, **kwargs)

    def set_small_grid(builder: Any, *sizes: int) -> None:
        programs = math.prod(sizes)
        if programs > _MOST_PROGRAMS:
            limit = f"Triton's interpreter is too slow for over {_MOST_PROGRAMS:,}"
            raise notes.refuse(f"it launches {programs:,} programs, and {limit}; try a smaller shape")
        set_grid(builder, *sizes)

    interpreter.GridExecutor.__call__ = plain_launch
    interpreter.InterpreterBuilder.set_grid_dim = set_small_grid


def _patch_once_a_launch(interpreter: Any) -> None:
    """Triton swaps its language for the interpreter's at every call of a function, and that is slow."""
    launch = interpreter.GridExecutor.__call__
    patch = interpreter._patch_lang
    by_module: dict[int, Any] = {}

    def patch_once(function: Any) -> Any:
        module = id(function.__globals__)
        if module not in by_module:
            by_module[module] = patch(function)
            # An older Triton's own raises under a new NumPy, in any loop whose bound is an argument.
            interpreter.tl.tensor.__index__ = lambda tensor: int(tensor.handle.data.item())
        return by_module[module]

    def fresh_launch(*args: Any, **kwargs: Any) -> Any:
        by_module.clear()
        return launch(*args, **kwargs)

    interpreter._patch_lang = patch_once
    interpreter.GridExecutor.__call__ = fresh_launch


def _skip_tuning(autotuner: Any) -> None:
    """Have an autotuner take its first configuration, since there is nothing to time."""
    autotuner._bench = lambda *args, **kwargs: [1.0] * 3
