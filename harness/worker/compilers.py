"""Keeps the judge's choice of shapes from changing what an entry compiles, and says when it is compiling."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from harness.builds.activity import is_building, stack_of

_LIMITS = ("recompile_limit", "accumulated_recompile_limit")
_LOOK_EVERY_S = 0.02


class CompilerState:
    """What `torch.compile` and Triton's autotuner remember from one shape to the next."""

    def __init__(self) -> None:
        self._own_limits: dict[str, int] = {}

    def before_test(self) -> None:
        """Let Dynamo compile as often again as it would for one shape. Past its limit it runs eagerly."""
        if dynamo := sys.modules.get("torch._dynamo"):
            for name in _LIMITS:
                limit = getattr(dynamo.config, name)
                setattr(dynamo.config, name, limit + self._own_limits.setdefault(name, limit))

    def before_benchmark(self) -> None:
        """Forget the earlier shapes, so that this one is compiled and tuned as if it were the only one."""
        if dynamo := sys.modules.get("torch._dynamo"):
            for name, limit in self._own_limits.items():
                setattr(dynamo.config, name, limit)
            self._own_limits.clear()
            dynamo.reset()
        if autotuner := sys.modules.get("triton.runtime.autotuner"):
            for it in gc.get_objects():
                if issubclass(type(it), autotuner.Autotuner):
                    it.cache.clear()


@contextmanager
def watching_for_builds(tell: Callable[[bool], Any]) -> Iterator[None]:
    """Call `tell` from a thread whenever this thread starts or stops compiling or tuning."""
    done, watched = threading.Event(), threading.get_ident()

    def watch() -> None:
        was_building = False
        while not done.wait(_LOOK_EVERY_S):
            if is_building(stack_of(sys._current_frames().get(watched))) != was_building:
                tell(was_building := not was_building)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
