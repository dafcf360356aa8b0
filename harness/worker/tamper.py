"""Detects an entry that replaces the timers or the harness.

This check only serves to name the rule that was broken. It runs in the entry's own process, so it can be
evaded; the judge's own clock cannot.
"""

import sys
import time
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import torch

from harness.model.verdict import HANDS_OFF, Failure, Verdict


class TamperCheck:
    """A snapshot of the timers and the harness's functions, taken before an entry is loaded."""

    def __init__(self) -> None:
        self._originals = [(owner, name, getattr(owner, name, None)) for owner, name in _watched()]
        self._code = [(f, f.__code__) for _, _, f in self._originals if isinstance(f, FunctionType)]

    def verify(self) -> None:
        """Raise a Failure if anything in the snapshot has been replaced."""
        # A method of a class is a new object at each access, but an equal one.
        changed = [
            f"{owner.__name__}.{name}"
            for owner, name, original in self._originals
            if getattr(owner, name, None) != original
        ]
        changed += [function.__qualname__ for function, code in self._code if function.__code__ is not code]
        if changed:
            raise Failure(Verdict.UNFAIR, f"it replaced {changed[0]} ({HANDS_OFF})")


def _watched() -> Iterator[tuple[Any, str]]:
    yield from ((time, name) for name in ("perf_counter", "perf_counter_ns"))
    yield from ((torch.cuda.Event, name) for name in ("record", "elapsed_time"))
    yield torch.cuda, "Event"
    driver = sys.modules.get("cuda.bindings.driver")
    if driver:
        yield from (
            (driver, name) for name in dir(driver) if name.startswith(("cuEvent", "cuCtx", "cuStream"))
        )
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("harness."):
            for name, value in list(vars(module).items()):
                if not name.startswith("__"):
                    yield module, name
                if isinstance(value, type) and value.__module__ == module_name:
                    yield from ((value, member) for member, item in vars(value).items() if callable(item))
