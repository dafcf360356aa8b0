"""Views of memory blocks as slots, each holding one call's tensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from harness.transport.layout import Layout, Place, raw_bytes


class Blocks:
    """One block of memory for each type of device, divided into slots by a layout."""

    def __init__(self, layout: Layout, blocks: Mapping[str, Tensor]) -> None:
        self.layout = layout
        self._blocks = blocks

    def bytes_at(self, place: Place, slot: int) -> Tensor:
        start = slot * self.layout.slot_bytes[place.device] + place.offset
        return self._blocks[place.device][start : start + place.nbytes]

    def tensor_at(self, place: Place, slot: int) -> Tensor:
        """View a place in a slot as a tensor with a storage object of its own.

        `torch.compile` fails on views of one storage in several dtypes.
        """
        own = from_dlpack(self.bytes_at(place, slot))
        # Created as bytes: in deterministic mode torch fills what it makes, which it cannot do for FP4.
        tensor = torch.empty(0, dtype=torch.uint8, device=own.device).view(getattr(torch, place.dtype))
        return tensor.set_(own.untyped_storage(), 0, place.shape, place.strides)

    def write_inputs(self, slot: int, inputs: Sequence[Tensor]) -> None:
        for place, tensor in zip(self.layout.inputs, inputs, strict=True):
            self.bytes_at(place, slot).copy_(raw_bytes(tensor))

    def outputs(self, slot: int) -> list[Tensor]:
        return [self.tensor_at(place, slot) for place in self.layout.outputs]

    def halves(self, kind: str, slots: int) -> tuple[Tensor, Tensor]:
        """View the inputs and the outputs of the first `slots` slots as 8-byte words, one row per slot."""
        width = self.layout.slot_bytes[kind]
        border = min((place.offset for place in self.layout.outputs if place.device == kind), default=width)
        rows = self._blocks[kind][: slots * width].view(torch.int64).view(slots, -1)
        return rows[:, : border // 8], rows[:, border // 8 :]
