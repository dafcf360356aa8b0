"""Finding a write just outside an entry's tensors. worker/guard_bands.py guards those that it allocates."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from harness.checking.writes import paths_of
from harness.common.text import shorten
from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.transport.blocks import Blocks
from harness.transport.channel import Message
from harness.transport.inputs import Inputs
from harness.transport.layout import GUARD_BYTE, GUARD_BYTES


@contextmanager
def guarding(inputs: Inputs, blocks: Blocks, slot: int) -> Iterator[None]:
    """Fill the bands around a slot's inputs, and raise a Failure if the block changes any."""
    bands = blocks.guard_bands(slot, inputs.recipe.regions)
    for band in bands:
        band.fill_(GUARD_BYTE)
    yield
    found = []
    for device in {band.device for band in bands}:
        numbers = [number for number, band in enumerate(bands) if band.device == device]
        changed = torch.stack([bands[number] for number in numbers]) != GUARD_BYTE
        for row, byte in changed.nonzero().tolist():
            region, is_after = divmod(numbers[row], 2)
            found.append((byte if is_after else GUARD_BYTES - 1 - byte, region, is_after))
    if found:
        _, region, is_after = min(found)  # two inputs may share a band, so the nearest is named
        side = "past the end" if is_after else "before the start"
        raise _out_of_bounds(f"{side} of {_path_of(inputs, region)}")


def require_no_overrun(reply: Message) -> None:
    """Raise a Failure if a worker reports a write outside a tensor that the entry allocated."""
    where = reply.get("overrun")
    if where:
        raise _out_of_bounds(shorten(str(where), 200))


def _out_of_bounds(where: str) -> Failure:
    return Failure(Verdict.WRONG, f"it wrote {where}", Cause.OUT_OF_BOUNDS)


def _path_of(inputs: Inputs, region: int) -> str:
    views = zip(inputs.tensors, inputs.recipe.views, strict=True)
    tensor = next(tensor for tensor, view in views if view.region == region)
    return paths_of(inputs).get(id(tensor), ["data"])[0]
