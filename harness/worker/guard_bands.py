"""Guard bands around the tensors that an entry allocates, whether from Python or from C++."""

import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.transport.forms import Form, as_integers, dtype_name
from harness.transport.layout import GUARD_BYTE, GUARD_BYTES

_ALLOCATES = re.compile(r"aten::(clone|(new_)?(empty|zeros|ones|full)(_like|_strided|\.memory_format)?)")
# A guarded call differs from a usual one, so nothing may record it for later.
_RECORDS_CALLS = re.compile(r"CUDAGraph|cuda\.graph|graphed_callables|BeginCapture|jit\.(script|trace)")
# Guarded tensors are kept until the call ends, so there is a limit to them.
_MOST_TENSORS = 256
_MEMORY_SHARE = 1 / 16


class _Guarded(NamedTuple):
    """A tensor in the middle of a block of bytes."""

    tensor: Tensor
    form: Form
    block: Tensor


def can_guard(source: str) -> bool:
    """Whether an entry may be called under `GuardedAllocations` with no effect on its later calls."""
    dynamo = sys.modules.get("torch._dynamo")
    has_compiled = dynamo is not None and dynamo.convert_frame.FRAME_COUNTER
    return not (has_compiled or _RECORDS_CALLS.search(source))


class GuardedAllocations(TorchDispatchMode):
    """Puts a band of known bytes before and after each tensor that is allocated while it is active."""

    def __init__(self, memory_bytes: int) -> None:
        super().__init__()
        self._bytes_left = memory_bytes * _MEMORY_SHARE
        self._guarded: list[_Guarded] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import Dynamo, which takes seconds

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if not (_ALLOCATES.fullmatch(function.name()) and self._can_guard_tensor(result)):
            return result
        form = Form.of(result)
        self._bytes_left -= form.span_bytes
        block = form.empty(result.device, form.span_bytes + 2 * GUARD_BYTES)
        block[:GUARD_BYTES].fill_(GUARD_BYTE)
        block[-GUARD_BYTES:].fill_(GUARD_BYTE)
        tensor = form.empty(result.device, 0).view(form.dtype)
        tensor.set_(block.untyped_storage(), GUARD_BYTES // form.dtype.itemsize, form.shape, form.strides)
        if "empty" not in function.name():
            as_integers(tensor).copy_(as_integers(result))
        self._guarded.append(_Guarded(tensor, form, block))
        return tensor

    def overrun(self) -> str:
        """Say where a band was written to. It is empty if none was."""
        for tensor, form, block in self._guarded:
            if Form.of(tensor) != form:  # it was resized, perhaps into its band
                continue
            bands = {"past the end": block[-GUARD_BYTES:], "before the start": block[:GUARD_BYTES]}
            for side, band in bands.items():
                if (band.cpu() != GUARD_BYTE).any():  # on a GPU, loading these kernels takes 30 ms
                    return f"{side} of a tensor that it allocated ({dtype_name(form.dtype)}, {[*form.shape]})"
        return ""

    def _can_guard_tensor(self, result: Any) -> bool:
        if type(result) is not Tensor or result.layout != torch.strided or result.is_nested:
            return False
        is_plain = not (result.is_meta or result.is_complex() or (result.is_cpu and result.is_pinned()))
        return is_plain and 0 < result.nbytes <= self._bytes_left and len(self._guarded) < _MOST_TENSORS
