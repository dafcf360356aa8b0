"""A tensor's form, which is everything about it except its values."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# torch can copy these on any device. It has few kernels for the rest, such as FP4.
_COMMON = {*_INTEGERS.values(), torch.int8, torch.bool, torch.complex64, torch.complex128}
_COMMON |= {torch.float16, torch.bfloat16, torch.float32, torch.float64}
# A thousand columns of one matrix must not each take the memory of the whole.
_MOST_GAP_BYTES = 1 << 20


@dataclass(frozen=True)
class Form:
    """The dtype, sizes, strides and kind of device of a tensor."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: str  # "cpu" or "cuda"

    @classmethod
    def of(cls, tensor: Tensor) -> "Form":
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.device.type)

    @classmethod
    def from_json(cls, fields: Any) -> "Form":
        """Read a form. Raises ValueError or TypeError unless a tensor could have it."""
        dtype, shape, strides, device = fields
        sizes = [size for pair in zip(shape, strides, strict=True) for size in pair]
        if len(shape) > 64 or not all(type(size) is int and 0 <= size < 2**48 for size in sizes):
            raise ValueError("no tensor has such sizes")
        return cls(dtype_named(dtype), tuple(shape), tuple(strides), str(device))

    def to_json(self) -> list[Any]:
        return [dtype_name(self.dtype), self.shape, self.strides, self.device]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        """The number of bytes from the first element to the last, gaps included."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if self.nbytes else 0

    def packed_in(self, memory: Tensor) -> Tensor:
        """View bytes as such a tensor with no gaps or overlaps. Its axes keep their order in memory."""
        strides = [*self.strides]
        step = 1
        for axis in sorted(range(len(strides)), key=self.strides.__getitem__):
            if self.shape[axis] > 1:
                strides[axis] = step
                step *= self.shape[axis]
        return memory[: self.nbytes].view(self.dtype).as_strided(self.shape, strides)

    def empty(self, device: torch.device | str, nbytes: int | None = None) -> Tensor:
        """Make the bytes for such a tensor. In deterministic mode, torch could not make an empty FP4 one."""
        return torch.empty(self.nbytes if nbytes is None else nbytes, dtype=torch.uint8, device=device)

    def copy_of(self, tensor: Tensor) -> Tensor:
        """Copy a tensor of this shape into new memory, with this form's strides unless its gaps are huge."""
        if self.span_bytes > _MOST_GAP_BYTES + 4 * self.nbytes:
            return packed_copy(tensor)
        memory = self.empty(tensor.device, self.span_bytes)
        copy = memory.view(self.dtype).as_strided(self.shape, self.strides)
        distinct = tuple(slice(None if stride else 1) for stride in self.strides)
        copyable(copy)[distinct].copy_(copyable(tensor)[distinct])
        return copy


def copy_of(tensor: Tensor) -> Tensor:
    """Copy a tensor of any dtype with the same strides, which a task's check may look at."""
    return Form.of(tensor).copy_of(tensor.detach())


def packed_copy(tensor: Tensor) -> Tensor:
    """Copy a tensor of any dtype, closing any gaps."""
    form = Form.of(tensor)
    copy = form.packed_in(form.empty(tensor.device))
    copyable(copy).copy_(copyable(tensor.detach()))
    return copy


def copyable(tensor: Tensor) -> Tensor:
    """The tensor itself, or its bits as integers if torch could not copy its dtype."""
    return tensor if tensor.dtype in _COMMON else as_integers(tensor)


def as_integers(tensor: Tensor) -> Tensor:
    return tensor.view(_INTEGERS[tensor.element_size()])


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"there is no dtype {name}")
    return dtype
