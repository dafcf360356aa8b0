"""The memory that the judge shares with one worker, and a private counterpart that the worker never sees."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from torch import Tensor

from harness.device.base import Device
from harness.transport.blocks import Blocks
from harness.transport.layout import Layout

# Enough for a round of about a third of a millisecond of reading at an H100's bandwidth. Pages of host memory
# that are never touched cost nothing.
BLOCK_BYTES = 1 << 30
# Padding, so that a kernel that reads a little too far does not fault.
_TAIL_BYTES = 2 << 20
# More than one, so that no entry can count on its pointers; few, since some capture a graph for each.
_RING_SLOTS = 3
# The ring's largest share of device memory. Larger inputs get one slot, still with fresh values at each call.
_RING_SHARE = 0.125


class SharedMemory:
    """A shared block and a private block for each kind of memory, reused by one shape after another."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._cleanup = ExitStack()
        self._shared: dict[str, Tensor] = {}
        self._private: dict[str, Tensor] = {}
        self.descriptors: dict[str, int] = {}

    def __enter__(self) -> "SharedMemory":
        return self

    def __exit__(self, *_: object) -> None:
        self._shared.clear()
        self._private.clear()
        self._cleanup.close()

    @property
    def block_bytes(self) -> dict[str, int]:
        return {kind: len(block) for kind, block in self._shared.items()}

    def ring_slots(self, layout: Layout) -> int:
        """The number of slots that successive calls rotate through."""
        fits = _RING_SLOTS * max(layout.slot_bytes.values()) <= _RING_SHARE * self._device.memory_bytes
        return _RING_SLOTS if fits else 1

    def reserve(self, layouts: Sequence[Layout], timed: bool) -> None:
        """Make the blocks large enough for each of `layouts`. Only timing needs a ring or a private one."""
        kinds = dict.fromkeys(kind for layout in layouts for kind in layout.slot_bytes)
        slot_counts = [self.ring_slots(layout) if timed else 1 for layout in layouts]
        for kind in kinds:
            slot_bytes = [layout.slot_bytes.get(kind, 0) for layout in layouts]
            ring_bytes = [nbytes * count for nbytes, count in zip(slot_bytes, slot_counts, strict=True)]
            shared_bytes = max(BLOCK_BYTES, *ring_bytes) + _TAIL_BYTES
            private_bytes = max(BLOCK_BYTES, *slot_bytes) + _TAIL_BYTES
            if len(self._shared.get(kind, ())) < shared_bytes:
                self.descriptors[kind], self._shared[kind] = self._create(kind, shared_bytes)
            if timed and len(self._private.get(kind, ())) < private_bytes:
                _, self._private[kind] = self._create(kind, private_bytes)

    def lay_out(self, layout: Layout) -> tuple[Blocks, Blocks]:
        """Return the shared blocks and the private ones, divided into slots by `layout`.

        The private ones are large enough only for a layout that was reserved for timing.
        """
        self.reserve([layout], timed=False)
        return Blocks(layout, self._shared), Blocks(layout, self._private)

    def _create(self, kind: str, nbytes: int) -> tuple[int, Tensor]:
        memory = self._device.memory[kind]
        descriptor = memory.create(nbytes)
        self._cleanup.callback(os.close, descriptor)
        return descriptor, self._cleanup.enter_context(memory.map(descriptor, nbytes))
