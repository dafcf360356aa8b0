"""Lets a problem fit whose reference and entry each need most of the card, though never at the same time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.device.base import Device


class CacheReleaser:
    """Has the judge and the worker give up large caches of memory for each other, where both do not fit.

    Allocating again takes time, which the worker spends before a timed call. So once the judge has seen what
    a whole case peaks at, and that fits beside what the entry holds, both keep what they have.
    """

    def __init__(self, device: Device, release_workers_cache: Callable[[], object]) -> None:
        self._device = device
        self._release_workers_cache = release_workers_cache
        self._knows_peak = False
        self._worker_has_released = True

    def begin_shape(self) -> None:
        """Forget the last shape's peak, and have the worker release its cache."""
        self._device.forget_peak()
        self._knows_peak = False
        self._release_worker()

    @contextmanager
    def calling_entry(self) -> Iterator[None]:
        """Wrap the calls of the entry that come after the judge makes a case, before it checks that."""
        if self._worker_has_released:
            self._device.release_cache(only_if_large=True)
        yield
        self._worker_has_released = False
        if not (self._knows_peak and self._device.fits_peak()):
            self._release_worker()

    def note_checked_case(self) -> None:
        """Say that the judge has made and checked a case, so that its peak is that of a whole one."""
        self._knows_peak = True

    def _release_worker(self) -> None:
        self._release_workers_cache()
        self._worker_has_released = True
