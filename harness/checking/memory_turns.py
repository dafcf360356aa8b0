"""Lets a problem fit whose reference and entry each need most of the card, though never at the same time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.device.base import Device


class MemoryTurns:
    """Has the judge and the worker give up large caches of memory for each other, where both do not fit.

    Allocating again takes time, even in a timed call. So once the judge has seen what a whole case peaks
    at, and that fits beside what the entry holds, both keep what they have.
    """

    def __init__(self, device: Device, release_workers_cache: Callable[[], object]) -> None:
        self._device, self._release_workers_cache = device, release_workers_cache
        self._knows_peak = False
        self._worker_has_released = True

    def begin_shape(self) -> None:
        self._device.forget_peak()
        self._knows_peak = False
        self._release_worker()

    @contextmanager
    def entrys_turn(self) -> Iterator[None]:
        """A block in which the entry is called, after the judge has made a case and before it checks it."""
        if self._worker_has_released:
            self._device.release_cache(only_if_large=True)
        yield
        self._worker_has_released = False
        if not (self._knows_peak and self._device.fits_peak()):
            self._release_worker()
        self._knows_peak = True  # by the next turn

    def _release_worker(self) -> None:
        self._release_workers_cache()
        self._worker_has_released = True
