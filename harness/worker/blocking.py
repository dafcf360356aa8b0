"""The rounds of an entry that synchronises, in which the worker's own host work counts against the entry."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from harness.worker.slots import Slot


class BlockingCalls:
    """Makes the calls of one shape's blocking rounds, with as little as it can between them.

    The first round copies each result at once. If it shows that no call overwrites another's result, later
    rounds copy them all at their end, in one launch.
    """

    def __init__(self, synchronize: Callable[[], None], signal_done: Callable[[], None]) -> None:
        self._synchronize = synchronize
        self._signal_done = signal_done
        self._copies_at_end = False
        self._targets: list[Tensor] = []

    def rehearse(self, slots: Sequence[Slot]) -> None:
        """Bring the code of that launch into the processor's caches. From memory it takes 60 µs longer."""
        self._copies_at_end &= all(slot.has_lone_target for slot in slots)
        if self._copies_at_end:
            self._targets = [slot.lone_target for slot in slots]
            torch._foreach_copy_(self._targets, self._targets)
            self._synchronize()

    def make(self, kernel: Callable[[Any], Any], slots: Sequence[Slot]) -> None:
        """Make a call on each slot, hand the results over, and signal that."""
        results = []
        for slot in slots:
            results.append(kernel(slot.data))
            self._synchronize()
            if not self._copies_at_end:
                slot.copy_out(results[-1])
        if self._copies_at_end:
            try:
                torch._foreach_copy_(self._targets, results)
            except (RuntimeError, TypeError):  # a result has another size, or is no tensor
                _copy_each(slots, results)
        self._signal_done()
        # Only now, since this takes 2 µs a call.
        have_usual_forms = all(map(Slot.needs_only_a_copy, slots, results))
        if self._copies_at_end and not have_usual_forms:
            # The judge may have missed this copy. It then times the entry at the stepped pace.
            _copy_each(slots, results)
        self._copies_at_end = have_usual_forms and len({*map(Tensor.data_ptr, results)}) == len(results) > 1


def _copy_each(slots: Sequence[Slot], results: Sequence[Any]) -> None:
    for slot, result in zip(slots, results, strict=True):
        slot.copy_out(result)
