"""A time limit on a task's own code, which runs in the judge."""

import faulthandler
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import IO

# For code that a signal cannot interrupt, such as a kernel that never ends.
_GRACE_S = 10


class OutOfTime(BaseException):
    """Raised in code that has passed its limit. It is no `Exception`, so that such code does not catch it."""


@contextmanager
def time_limit(
    limit_s: float, build_limit_s: float, is_building: Callable[[FrameType | None], bool], stack_file: IO[str]
) -> Iterator[None]:
    """Raise OutOfTime in the block after `limit_s`, or `build_limit_s` later while it is compiling.

    If that does not end the block, the process writes its stack to `stack_file` and exits.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    started = time.monotonic()

    def arm() -> tuple[float, float]:
        faulthandler.dump_traceback_later(limit_s + _GRACE_S, file=stack_file, exit=True)
        return signal.setitimer(signal.ITIMER_REAL, limit_s)

    def on_alarm(_: int, frame: FrameType | None) -> None:
        if not is_building(frame) or time.monotonic() - started > limit_s + build_limit_s:
            raise OutOfTime
        arm()

    handler = signal.signal(signal.SIGALRM, on_alarm)
    outer_s, _ = arm()
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        outer_left_s = max(0.01, outer_s + started - time.monotonic()) if outer_s else 0
        signal.setitimer(signal.ITIMER_REAL, outer_left_s)
        signal.signal(signal.SIGALRM, handler)
