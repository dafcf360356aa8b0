"""Where one call's inputs and outputs lie in shared memory. The judge and the worker read it alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from harness.transport.tree import Skeleton, flatten, tensor_paths

# Twice what torch's allocator gives, and enough for any swizzled TMA load.
_ALIGNMENT_BYTES = 1024


@dataclass(frozen=True)
class Place:
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    device: str  # "cpu" or "cuda"
    offset: int  # in bytes, from the start of the slot
    nbytes: int


@dataclass(frozen=True)
class Layout:
    """A slot holds one call's tensors, and a block of shared memory holds slots side by side."""

    data: Skeleton
    result: Skeleton
    inputs: Sequence[Place]
    outputs: Sequence[Place]
    slot_bytes: Mapping[str, int]  # by device

    @classmethod
    def of(cls, data: Any, result: Any) -> "Layout":
        slot_bytes: dict[str, int] = {}

        def place(tensor: Tensor) -> Place:
            device, nbytes = tensor.device.type, span_bytes(tensor)
            offset = slot_bytes.get(device, 0)
            slot_bytes[device] = offset + (nbytes + -nbytes % _ALIGNMENT_BYTES or _ALIGNMENT_BYTES)
            return Place(dtype_name(tensor), list(tensor.shape), tensor.stride(), device, offset, nbytes)

        (data_skeleton, inputs), (result_skeleton, outputs) = flatten(data), flatten(result)
        return cls(data_skeleton, result_skeleton, [*map(place, inputs)], [*map(place, outputs)], slot_bytes)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Layout":
        places: dict[str, Any] = {
            key: [Place(**place) for place in fields[key]] for key in ("inputs", "outputs")
        }
        return cls(**fields | places)

    @cached_property
    def output_names(self) -> list[str]:
        return tensor_paths(self.result, "the result")

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def span_bytes(tensor: Tensor) -> int:
    """From a tensor's first byte to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def raw_bytes(tensor: Tensor) -> Tensor:
    """A view of that span. torch can copy and compare these whatever the dtype, FP4 included."""
    start = tensor.storage_offset() * tensor.element_size()
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return view.set_(tensor.untyped_storage(), start, (span_bytes(tensor),), (1,))
