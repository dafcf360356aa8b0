"""How shared memory is divided into slots, each holding one call's inputs and result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

# Twice what torch's allocator gives, and enough for any swizzled TMA load.
ALIGNMENT_BYTES = 1024
# Left free before and after each piece, to show a write past a tensor's end.
GUARD_BYTES = ALIGNMENT_BYTES
# A small, finite number in every float dtype, in case an entry reads past its tensors.
GUARD_BYTE = 0x35
# A piece of memory that needs a place: its kind of device, and its number of bytes.
Piece = tuple[str, int]
Sizes = Mapping[str, int]  # bytes, by kind of device


def place(pieces: Iterable[Piece]) -> tuple[list[int], dict[str, int]]:
    """Put pieces one after another on their devices. Returns each one's offset, and the bytes taken."""
    offsets = []
    taken: dict[str, int] = {}
    for device, nbytes in pieces:
        offsets.append(taken.get(device, GUARD_BYTES))
        taken[device] = offsets[-1] + nbytes + -nbytes % ALIGNMENT_BYTES + GUARD_BYTES
    return offsets, taken


def fits(needed: Sizes, capacity: Sizes) -> bool:
    return all(nbytes <= capacity.get(device, 0) for device, nbytes in needed.items())


def largest(*sizes: Sizes, times: int = 1) -> dict[str, int]:
    """The most bytes that any of `sizes` has on each device, multiplied by `times`."""
    return {device: times * max(own.get(device, 0) for own in sizes) for each in sizes for device in each}


@dataclass(frozen=True)
class Layout:
    """The sizes of a slot's two buffers: first that for the inputs, and then that for the result."""

    input_bytes: Sizes
    output_bytes: Sizes

    @cached_property
    def slot_bytes(self) -> dict[str, int]:
        devices = {**self.input_bytes, **self.output_bytes}
        return {kind: self.input_bytes.get(kind, 0) + self.output_bytes.get(kind, 0) for kind in devices}
