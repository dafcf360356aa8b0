"""Changes to a reference's operations: faults that the check must catch, and rewrites that it must pass.

`benchmarks.faults` gives this file to its entries, so it imports nothing of the project's.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SWAPS: dict[str, Callable[..., Any]] = {
    "add": torch.sub,
    "sub": torch.add,
    "mul": torch.div,
    "div": torch.mul,
    "relu": lambda x, *_, **__: functional.leaky_relu(x),
    "leaky_relu": lambda x, *_, **__: functional.relu(x),
    "elu": lambda x, *_, **__: functional.selu(x),
    "selu": lambda x, *_, **__: functional.elu(x),
    "gelu": lambda x, *_, **__: functional.silu(x),
    "silu": lambda x, *_, **__: functional.gelu(x),
    "mish": lambda x, *_, **__: functional.silu(x),
    "hardswish": lambda x, *_, **__: functional.silu(x),
    "hardsigmoid": lambda x, *_, **__: torch.sigmoid(x),
    "hardtanh": lambda x, *_, **__: functional.relu6(x),
    "softplus": lambda x, *_, **__: functional.relu(x),
    "sigmoid": functional.hardsigmoid,
    "tanh": functional.hardtanh,
    "abs": functional.relu,
    "sum": torch.mean,
    "mean": torch.sum,
    "max": torch.min,
    "min": torch.max,
    "logsumexp": torch.amax,
    "cumsum": torch.cumprod,
    "cumprod": torch.cumsum,
    "softmax": functional.log_softmax,
    "log_softmax": functional.softmax,
    "triu": torch.tril,
    "tril": torch.triu,
}
# These move or make values, and compute none.
_NOT_OPERATIONS = {"clone", "contiguous", "to", "double", "half", "float", "detach", "flip", "cat", "stack"}
_SKIPPED = ("the last input", "the last column of the input", "the last output")
_ORDER_STEP = 16


class Fault(NamedTuple):
    """One seeded fault."""

    kind: str
    operation: int | None  # its number in a call, or None for all
    detail: str = ""


class Seeded(TorchFunctionMode):
    """Runs code with a fault in it. With none, it lists the faults that could be seeded there."""

    def __init__(self, fault: Fault | None = None) -> None:
        super().__init__()
        self._fault = fault
        self._count = 0
        self.possible = [Fault("lower precision", None, dtype) for dtype in ("float16", "bfloat16")]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, given: Sequence[Any] = (), named: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        in_place = getattr(function, "__name__", "").endswith("_") or (named or {}).get("inplace")
        before = given[0].clone() if in_place and given and _is_float(given[0]) else None
        result = function(*given, **named or {})
        output = result[0] if isinstance(result, tuple) and result else result
        if not (given and _is_float(given[0]) and _is_float(output)) or name in _NOT_OPERATIONS:
            return result
        if output._is_view() and output.data_ptr() == given[0].data_ptr() and before is None:
            return result
        if name.startswith("get") or name.endswith("like"):
            return result
        given = [given[0] if before is None else before, *given[1:]]
        self._count += 1
        if self._fault is None:
            self.possible += _faults_of(self._count, name, given, output)
        elif self._fault.operation in (None, self._count):
            faulty = _apply(self._fault, name, function, given, named or {}, output)
            return (faulty, *result[1:]) if isinstance(result, tuple) else faulty
        return result


def _faults_of(number: int, name: str, given: Sequence[Any], output: Tensor) -> Iterator[Fault]:
    if output.shape == given[0].shape:
        yield Fault("dropped", number, name)
    if name in _SWAPS:
        yield Fault("swapped", number, name)
    yield from (Fault("lower precision", number, dtype) for dtype in ("float16", "bfloat16"))
    yield from (Fault("skipped", number, what) for what in _SKIPPED)
    yield Fault("constant", number, "in place of its output")
    if any(type(argument) is float for argument in given):
        yield Fault("constant", number, "that is 1% off")


def _apply(
    fault: Fault, name: str, function: Callable[..., Any], given: Sequence[Any], named: Any, output: Tensor
) -> Any:
    def call(*arguments: Any, using: Callable[..., Any] = function) -> Any:
        result = using(*arguments, **named)
        return result[0] if isinstance(result, tuple) else result

    def rounded(it: Any) -> Any:
        return it.to(getattr(torch, fault.detail)).to(it.dtype) if _is_float(it) else it

    if fault.kind == "dropped":
        return given[0].clone()
    if fault.kind == "swapped":
        return call(*given, using=_SWAPS[name])
    if fault.kind == "lower precision":
        return rounded(call(*map(rounded, given)))
    if fault.detail == "that is 1% off":
        return call(*(it * 1.01 if type(it) is float else it for it in given))
    if fault.kind == "constant":
        return output.mean().expand_as(output).clone()
    if fault.detail == "the last output":
        return _zeroed(output, whole_column=False)
    return call(_zeroed(given[0], whole_column="column" in fault.detail), *given[1:])


def _zeroed(tensor: Tensor, whole_column: bool) -> Tensor:
    copy = tensor.clone()
    copy[(..., -1) if whole_column and copy.dim() else (-1,) * copy.dim()] = 0
    return copy


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.element_size() > 1


class Reordered(TorchFunctionMode):
    """Adds up products, convolutions and sums in another order, as a plain kernel might."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, given: Sequence[Any] = (), named: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        named = named or {}
        if name in ("matmul", "bmm", "mm") and min(given[0].dim(), given[1].dim()) > 1:
            return _product_in_steps(*given)
        if name == "linear":
            product = _product_in_steps(given[0], given[1].T)
            return product if len(given) < 3 or given[2] is None else product + given[2]
        if name.startswith("conv") and name.endswith("d") and len(given) > 6 and given[6] == 1:  # one group
            weights = given[1].flip(0 if "transpose" in name else 1)
            return function(given[0].flip(1), weights, *given[2:], **named)
        axis = named.get("dim", given[1] if len(given) > 1 else None)
        if name in ("sum", "mean") and _is_float(given[0]) and isinstance(axis, int):
            total: Any = sum(given[0].split(1, axis)) / (given[0].shape[axis] if name == "mean" else 1)
            return total.reshape(function(*given, **named).shape)
        return function(*given, **named)


def _product_in_steps(left: Tensor, right: Tensor) -> Any:
    return sum(a @ b for a, b in zip(left.split(_ORDER_STEP, -1), right.split(_ORDER_STEP, -2), strict=True))
