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

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self._synchronize = synchronize
        self._copies_at_end = False

    def rehearse(self, slots: Sequence[Slot]) -> None:
        """Bring the code of that launch into the processor's caches. From memory it takes 60 µs longer."""
        if self._copies_at_end:
            targets = [slot.lone_target for slot in slots if slot.has_lone_target]
            if targets:
                torch._foreach_copy_(targets, targets)
            self._synchronize()

    def make(self, kernel: Callable[[Any], Any], slots: Sequence[Slot]) -> None:
        results = []
        for slot in slots:
            results.append(kernel(slot.data))
            self._synchronize()
            if not self._copies_at_end:
                slot.copy_out(results[-1])
        if self._copies_at_end:
            _copy_together(slots, results)
        elif all(map(Slot.needs_only_a_copy, slots, results)):
            self._copies_at_end = len({*map(Tensor.data_ptr, results)}) == len(results) > 1


def _copy_together(slots: Sequence[Slot], results: Sequence[Any]) -> None:
    if all(map(Slot.needs_only_a_copy, slots, results)):
        torch._foreach_copy_([slot.lone_target for slot in slots], [*results])
        return
    for slot, result in zip(slots, results, strict=True):
        slot.copy_out(result)
