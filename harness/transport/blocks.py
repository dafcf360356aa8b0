"""Views of memory blocks as slots, each holding one call's tensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from harness.transport.forms import Form
from harness.transport.layout import GUARD_BYTES, Layout, Piece, fits, place


class Blocks:
    """One block of memory for each kind of device, divided into slots by a layout."""

    def __init__(self, layout: Layout, blocks: Mapping[str, Tensor]) -> None:
        self.layout = layout
        self._blocks = blocks

    def inputs(self, slot: int, regions: Sequence[Piece]) -> list[Tensor]:
        """The bytes of each region of a slot's inputs."""
        offsets, _ = place(regions)
        return [self._bytes(slot, *region, offset) for region, offset in zip(regions, offsets, strict=True)]

    def guard_bands(self, slot: int, regions: Sequence[Piece]) -> list[Tensor]:
        """The free bytes just before and just after each region of a slot's inputs, in turn."""
        offsets, _ = place(regions)
        return [
            self._bytes(slot, kind, GUARD_BYTES, start)
            for (kind, nbytes), offset in zip(regions, offsets, strict=True)
            for start in (offset - GUARD_BYTES, offset + nbytes)
        ]

    def outputs(self, slot: int, forms: Sequence[Form]) -> list[Tensor] | None:
        """View the part of a slot that holds a result of these forms. None if that would not fit."""
        offsets, taken = place((form.device, form.nbytes) for form in forms)
        if not fits(taken, self.layout.output_bytes):
            return None
        starts = self.layout.input_bytes
        return [
            form.packed_in(self._bytes(slot, form.device, form.nbytes, starts.get(form.device, 0) + offset))
            for form, offset in zip(forms, offsets, strict=True)
        ]

    def slot_rows(self, kind: str, slots: int) -> tuple[Tensor, Tensor]:
        """View the inputs and the outputs of the first `slots` slots as 8-byte words, one row per slot."""
        border = self.layout.input_bytes.get(kind, 0)
        rows = self._blocks[kind][: slots * self.layout.slot_bytes[kind]].view(torch.int64).view(slots, -1)
        return rows[:, : border // 8], rows[:, border // 8 :]

    def _bytes(self, slot: int, kind: str, nbytes: int, offset: int) -> Tensor:
        start = slot * self.layout.slot_bytes[kind] + offset
        return self._blocks[kind][start : start + nbytes]
