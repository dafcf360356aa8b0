"""Whether a case's values are extreme for its reference, so that an honest kernel may overflow on them.

Looking for infinities in a result is not enough: a later maximum or clamp turns them into finite numbers.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.linalg import vector_norm
from torch.overrides import TorchFunctionMode

from harness.checking.distance import has_floats
from harness.checking.draws import Values
from harness.checking.mismatch import CaseName
from harness.checking.task_functions import Outcome, TaskFunctions
from harness.model.task import Shape
from harness.model.verdict import Failure
from harness.transport.inputs import Inputs
from harness.transport.tree import flatten

# The largest argument that the plain formula for a function can take in fp32, by the function's name.
_LARGEST_ARGUMENTS = {
    # exp(2x) overflows at 44.
    re.compile(r"(special_)?exp(2|m1|it)?_?|.*(softm..|softplus|sigmoid|tanh|sumexp|addexp|entropy).*"): 40,
    re.compile(r"(silu|mish|[cs]?elu|glu|sinh|cosh)_?"): 40,
    # Its tanh form has a cube in the exponent.
    re.compile(r"gelu"): 10,
    # These take the exponential of products that cannot be seen from outside.
    re.compile(r".*(attention|transformer|lstm|gru|rnn).*"): 1,
    # Winograd's and the FFT's algorithms spread the rounding error of a huge value over its neighbours.
    re.compile(r"conv.*"): 1000,
    # Fast forms of these lose their digits far from zero.
    re.compile(r"(sin|cos|tan)_?"): 40,
}


def may_overflow(functions: TaskFunctions, name: CaseName, inputs: Inputs, outcome: Outcome) -> bool:
    """Whether an overflow at extreme values could explain an outcome's mismatch."""
    if name.values not in (Values.LARGE, Values.PEAKS, Values.SPIKES):
        return False
    has_fp16 = any(tensor.dtype == torch.float16 for tensor in inputs.tensors)
    if (has_fp16 or name.values is Values.SPIKES) and not is_finite(outcome):
        return True
    return _is_extreme(functions, name.shape, inputs)


def is_finite(values: Any) -> bool:
    """Whether nested tensors are free of NaN and overflow. A mask's -inf counts as finite."""
    tensors = filter(has_floats, flatten(values)[1])
    return all(bool(tensor.detach().amax() < torch.inf) for tensor in tensors)


def _is_extreme(functions: TaskFunctions, shape: Shape, inputs: Inputs) -> bool:
    """Call the reference, and say whether it gave any function an argument beyond that function's limit."""
    watcher = _ArgumentWatcher()
    with suppress(Failure, torch.OutOfMemoryError):
        functions.call_reference(shape, functions.copy(shape, inputs), lambda: watcher)
    return watcher.saw_extreme


class _ArgumentWatcher(TorchFunctionMode):
    """Looks at the first argument of each function that has a limit."""

    saw_extreme = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        limit = next((most for names, most in _LARGEST_ARGUMENTS.items() if names.fullmatch(name)), None)
        if limit and args and has_floats(args[0]):
            finite = args[0].detach().nan_to_num(neginf=0)  # a mask's -inf is no overflow
            self.saw_extreme |= bool(vector_norm(finite, torch.inf) > limit)
        return function(*args, **kwargs or {})
