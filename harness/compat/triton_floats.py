"""Arithmetic on bf16 and fp8 for Triton's interpreter.

NumPy has no such types, so the interpreter keeps their bits in integers, and by itself computes on those.
"""

import importlib
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import torch

# By Triton's names.
_NARROW = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
_ARITHMETIC = ("binary_op", "unary_op", "create_fma", "create_clampf", "create_dot")


def mend_narrow_floats(interpreter: Any, refuse: Callable[[str], NoReturn]) -> None:
    """Have the interpreter compute such values in fp32, and round the result as a GPU does."""
    tl = importlib.import_module("triton.language")
    builder = interpreter.InterpreterBuilder
    handle = interpreter.TensorHandle

    def is_narrow(value: Any) -> bool:
        return isinstance(value, handle) and str(value.dtype.scalar) in _NARROW

    def widened(value: Any) -> Any:
        return (
            handle(_decoded(value.data, str(value.dtype.scalar)), tl.float32) if is_narrow(value) else value
        )

    def narrowed(values: Any, dtype: Any) -> Any:
        return handle(_encoded(values, str(dtype)), dtype)

    def in_fp32(method: Callable[..., Any]) -> Callable[..., Any]:
        def compute(self: Any, *operands: Any) -> Any:
            result = method(self, *map(widened, operands))
            last = [operand for operand in operands if isinstance(operand, handle)][-1]
            if not is_narrow(last):
                return result
            is_comparison = result.data.dtype == bool
            return result if is_comparison else narrowed(result.data, last.dtype.scalar)

        return compute

    def casting(method: Callable[..., Any]) -> Callable[..., Any]:
        def cast(self: Any, source: Any, to: Any, *rounding: Any) -> Any:
            if not (is_narrow(source) or str(to.scalar) in _NARROW):
                return method(self, source, to, *rounding)
            if "RTZ" in str(rounding):
                refuse(f"rounding toward zero to {to.scalar}")
            values = widened(source).data
            if str(to.scalar) in _NARROW:
                return narrowed(values, to.scalar)
            return handle(values.astype(interpreter._get_np_dtype(to)), to.scalar)

        return cast

    def reduce_in_fp32(self: Any, tensors: Any) -> Any:
        given = tensors if isinstance(tensors, tuple) else (tensors,)
        if not any(is_narrow(tensor.handle) for tensor in given):
            return reduce(self, tensors)
        if len(given) > 1:
            refuse("a reduction of several tensors in bf16 or fp8")
        result = reduce(self, self.to_tensor(widened(given[0].handle).data, tl.float32))
        return self.to_tensor(narrowed(result.handle.data, given[0].dtype).data, given[0].dtype)

    def atomic_on_wide(self: Any, operation: Any, pointer: Any, value: Any, *others: Any) -> Any:
        if is_narrow(value):
            refuse(f"an atomic operation on {value.dtype.scalar}")
        return atomic(self, operation, pointer, value, *others)

    for name in _ARITHMETIC:
        setattr(builder, name, in_fp32(getattr(builder, name)))
    builder.cast_impl = casting(builder.cast_impl)
    builder.create_fp_to_fp = casting(builder.create_fp_to_fp)
    builder.get_bf16 = lambda self, value: narrowed(np.array([value]), tl.bfloat16)
    reduce = interpreter.ReduceScanOpInterface.apply
    interpreter.ReduceScanOpInterface.apply = reduce_in_fp32
    atomic = builder.create_atomic_rmw
    builder.create_atomic_rmw = atomic_on_wide


def _decoded(bits: Any, name: str) -> Any:
    dtype = _NARROW[name]
    signed = np.array(bits).view(f"i{dtype.itemsize}")
    return torch.from_numpy(signed).view(dtype).float().numpy()


def _encoded(values: Any, name: str) -> Any:
    dtype = _NARROW[name]
    tensor = torch.from_numpy(np.array(values, np.float32))
    if dtype.itemsize == 1:  # which a GPU saturates
        tensor = tensor.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    signed = tensor.to(dtype).view(torch.int8 if dtype.itemsize == 1 else torch.int16)
    return signed.numpy().view(f"u{dtype.itemsize}")
