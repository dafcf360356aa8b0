"""The judge's side of shared memory."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from torch import Tensor

from harness.device.base import Device
from harness.transport.layout import Layout, raw_bytes

# Blocks are rarely outgrown at this size, and their tail forgives a kernel that reads a little too far.
_SMALLEST_BLOCK_BYTES = 512 << 20
_TAIL_BYTES = 1 << 20


class Arena:
    """One run's blocks, one for each kind of memory. Shapes take turns in them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._cleanup = ExitStack()
        self.descriptors: dict[str, int] = {}
        self.blocks: dict[str, Tensor] = {}

    def __enter__(self) -> "Arena":
        return self

    def __exit__(self, *_: object) -> None:
        self.blocks.clear()
        self._cleanup.close()

    def lay_out(self, layout: Layout, slots: int) -> None:
        self._layout = layout
        for kind, slot_bytes in layout.slot_bytes.items():
            needed = slot_bytes * slots + _TAIL_BYTES
            if kind not in self.blocks or len(self.blocks[kind]) < needed:
                memory, nbytes = self._device.memory[kind], max(needed, _SMALLEST_BLOCK_BYTES)
                self.descriptors[kind] = memory.create(nbytes)
                self._cleanup.callback(os.close, self.descriptors[kind])
                self.blocks[kind] = self._cleanup.enter_context(memory.map(self.descriptors[kind], nbytes))

    def write_inputs(self, slot: int, inputs: Sequence[Tensor]) -> None:
        for place, tensor in zip(self._layout.inputs, inputs, strict=True):
            self._layout.bytes_at(place, self.blocks, slot).copy_(raw_bytes(tensor))
        self._device.synchronize()

    def read_outputs(self, slot: int) -> list[Tensor]:
        """Copies, which the worker cannot change while they are compared."""
        return [self._layout.tensor_at(place, self.blocks, slot).clone() for place in self._layout.outputs]
