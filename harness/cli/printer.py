"""Printing for a command that must go on when nobody reads its output."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Prints something, at once or later.
Print = Callable[[Callable[[], None]], None]
_MOST_WAITING = 1000


@contextmanager
def printing_in_background() -> Iterator[Print]:
    """Give a function that takes a print, and does not wait for a full pipe or a paused terminal.

    Prints keep their order. One that fails is dropped, and so is any beyond the limit of those that wait.
    """
    room = threading.Semaphore(_MOST_WAITING)
    with ThreadPoolExecutor(1) as thread:

        def later(print_it: Callable[[], None]) -> None:
            if room.acquire(blocking=False):
                thread.submit(print_it).add_done_callback(lambda _: room.release())

        yield later
