"""Where one call's inputs and outputs lie in shared memory. The judge and the worker read it alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.transport.tree import Skeleton, flatten, leaves

# Twice what torch's allocator gives, and enough for any swizzled TMA load.
_ALIGNMENT_BYTES = 1024


class Form(NamedTuple):
    """A tensor's metadata: everything about it except its values."""

    dtype: str
    shape: list[int]
    strides: list[int]
    device: str  # "cpu" or "cuda"
    nbytes: int
    requires_grad: bool

    @classmethod
    def of(cls, tensor: Tensor) -> "Form":
        shape, strides, device = list(tensor.shape), list(tensor.stride()), tensor.device.type
        return cls(dtype_name(tensor), shape, strides, device, span_bytes(tensor), tensor.requires_grad)


@dataclass(frozen=True)
class Place:
    """A tensor's metadata and its offset within a slot."""

    dtype: str
    shape: list[int]
    strides: list[int]
    device: str
    nbytes: int
    requires_grad: bool
    offset: int  # in bytes, from the start of the slot

    @property
    def form(self) -> Form:
        return Form(self.dtype, self.shape, self.strides, self.device, self.nbytes, self.requires_grad)


Described = tuple[Skeleton, Sequence[Form]]


def forms_of(value: Any) -> Described:
    """Describe a nested value by its skeleton and the form of each tensor in it."""
    skeleton, tensors = flatten(value)
    return skeleton, [*map(Form.of, tensors)]


@dataclass(frozen=True)
class Layout:
    """The position of each input and output tensor within a slot.

    A slot holds one call's tensors, and a block of shared memory holds slots side by side.
    """

    data: Skeleton
    result: Skeleton
    inputs: Sequence[Place]
    outputs: Sequence[Place]
    slot_bytes: Mapping[str, int]  # by device
    keeps_strides: bool  # results keep their strides, for a task's check that may inspect them

    @classmethod
    def around(
        cls, data: Described, result: Described, device_kind: str, keeps_strides: bool = False
    ) -> "Layout":
        """Lay out a slot that holds these inputs and this result."""
        slot_bytes: dict[str, int] = {}

        def place(form: Form) -> Place:
            offset = slot_bytes.get(form.device, 0)
            aligned_bytes = form.nbytes + -form.nbytes % _ALIGNMENT_BYTES
            slot_bytes[form.device] = offset + max(aligned_bytes, _ALIGNMENT_BYTES)
            return Place(*form, offset)

        inputs, outputs = [*map(place, data[1])], [*map(place, result[1])]
        sizes = {device_kind: _ALIGNMENT_BYTES} | slot_bytes
        return cls(data[0], result[0], inputs, outputs, sizes, keeps_strides)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Layout":
        places: dict[str, Any] = {
            key: [Place(**place) for place in fields[key]] for key in ("inputs", "outputs")
        }
        return cls(**fields | places)

    @cached_property
    def value_count(self) -> int:
        """The number of plain (non-tensor) values in a result."""
        return sum(kind == "value" for _, (kind, _) in leaves(self.result, ""))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def span_bytes(tensor: Tensor) -> int:
    """The number of bytes from a tensor's first to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def raw_bytes(tensor: Tensor) -> Tensor:
    """View a tensor's span as bytes, which torch can copy and compare whatever the dtype, FP4 included."""
    start = tensor.storage_offset() * tensor.element_size()
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return view.set_(tensor.untyped_storage(), start, (span_bytes(tensor),), (1,))


def copy_of(tensor: Tensor) -> Tensor:
    """Copy a tensor with the same strides. `clone` would close any gaps."""
    copy = torch.empty(0, dtype=torch.uint8, device=tensor.device).view(tensor.dtype)
    copy.set_(raw_bytes(tensor).clone().untyped_storage(), 0, tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)
