"""Keeps the judge's choice of shapes from changing what an entry compiles, and says when it is compiling."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from harness.builds.activity import is_building, stack_of

_LIMITS = ("recompile_limit", "accumulated_recompile_limit")
_LOOK_EVERY_S = 0.02
_AT_IMPORT = "import"


class CompilerState:
    """What `torch.compile` and Triton's autotuner remember from one shape to the next."""

    def __init__(self) -> None:
        self._own_limits: dict[str, int] = {}
        self._shape = _AT_IMPORT
        self._is_benchmark = False
        self._choices: dict[Any, dict[str, dict[Any, Any]]] = {}  # by autotuner, and by where they were made

    def begin(self, shape: str, is_benchmark: bool) -> None:
        """Get ready for a shape. A benchmark is compiled and tuned as if it were the only one."""
        dynamo = sys.modules.get("torch._dynamo")
        if dynamo and is_benchmark:
            self._reset(dynamo)
        elif dynamo:
            self._raise_limits(dynamo)
        for tuner in _autotuners():
            choices = self._choices.setdefault(tuner, {})
            known = {key for own in choices.values() for key in own}
            new = {key: choice for key, choice in tuner.cache.items() if key not in known}
            choices.setdefault(self._shape, {}).update(new)
            if is_benchmark:
                tuner.cache.clear()
                tuner.cache.update(choices.get(shape, {}) | choices.get(_AT_IMPORT, {}))
        self._shape = shape
        self._is_benchmark = is_benchmark

    def tuned(self) -> Iterator[str]:
        """What Triton's autotuners have chosen for the benchmark that has just had its first call."""
        for tuner in _autotuners() if self._is_benchmark else ():
            with suppress(Exception):  # an entry's own kind of autotuner may keep its choices otherwise
                for config in tuner.cache.values():
                    values = [f"{name}={value}" for name, value in config.all_kwargs().items()]
                    yield f"{tuner.base_fn.__name__} at {self._shape}: {', '.join(values)}"

    def _raise_limits(self, dynamo: Any) -> None:
        """Let Dynamo compile as often again as it would for one shape. Past its limit it runs eagerly."""
        for name in _LIMITS:
            limit = getattr(dynamo.config, name)
            setattr(dynamo.config, name, limit + self._own_limits.setdefault(name, limit))

    def _reset(self, dynamo: Any) -> None:
        if dynamo.eval_frame._stance.stance != "default":  # it has compiled all that it means to
            return
        for name, limit in self._own_limits.items():
            setattr(dynamo.config, name, limit)
        self._own_limits.clear()
        if dynamo.convert_frame.FRAME_COUNTER:  # or it would import Inductor, for seconds, to forget nothing
            dynamo.reset()


def _autotuners() -> list[Any]:
    module = sys.modules.get("triton.runtime.autotuner")
    if not module:
        return []
    kinds = module.Autotuner, *module.Autotuner.__subclasses__()
    return [it for it in gc.get_referrers(*kinds) if type(it) in kinds]


def _stack_of_thread(thread_id: int) -> list[FrameType]:
    """Another thread's frames, from the innermost out.

    Before Python 3.12, making a frame object can start the garbage collector, and so let that thread go on.
    Python then reads frames that are gone, and the process crashes or hangs.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return [*stack_of(sys._current_frames().get(thread_id))]
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def watching_for_builds(tell: Callable[[bool], Any]) -> Iterator[None]:
    """Call `tell` from a thread whenever this thread starts or stops compiling or tuning."""
    done = threading.Event()
    watched = threading.get_ident()

    def watch() -> None:
        was_building = False
        while not done.wait(_LOOK_EVERY_S):
            if is_building(_stack_of_thread(watched)) != was_building:
                was_building = not was_building
                tell(was_building)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
