"""The memory that the judge shares with one worker, and a twin of it that the worker never sees."""

import os
from contextlib import ExitStack

from torch import Tensor

from harness.device.base import Device
from harness.transport.blocks import Blocks
from harness.transport.layout import Layout

# Room for a round of about a third of a millisecond of reading at an H100's bandwidth. Pages of host memory
# that are never touched cost nothing.
BLOCK_BYTES = 1 << 30
# Forgives a kernel that reads a little too far.
_TAIL_BYTES = 2 << 20


class Arena:
    """One block for each kind of memory. Shapes take turns in them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._cleanup = ExitStack()
        self._shared: dict[str, Tensor] = {}
        self._private: dict[str, Tensor] = {}
        self.descriptors: dict[str, int] = {}

    def __enter__(self) -> "Arena":
        return self

    def __exit__(self, *_: object) -> None:
        self._shared.clear()
        self._private.clear()
        self._cleanup.close()

    @property
    def block_bytes(self) -> dict[str, int]:
        return {kind: len(block) for kind, block in self._shared.items()}

    def lay_out(self, layout: Layout, least_slots: int) -> tuple[Blocks, Blocks]:
        """The shared blocks and the private ones."""
        for kind, slot_bytes in layout.slot_bytes.items():
            nbytes = max(slot_bytes * least_slots, BLOCK_BYTES) + _TAIL_BYTES
            if self.block_bytes.get(kind, 0) < nbytes:
                self.descriptors[kind], self._shared[kind] = self._create(kind, nbytes)
                _, self._private[kind] = self._create(kind, nbytes)
        return Blocks(layout, self._shared), Blocks(layout, self._private)

    def _create(self, kind: str, nbytes: int) -> tuple[int, Tensor]:
        memory = self._device.memory[kind]
        descriptor = memory.create(nbytes)
        self._cleanup.callback(os.close, descriptor)
        return descriptor, self._cleanup.enter_context(memory.map(descriptor, nbytes))
