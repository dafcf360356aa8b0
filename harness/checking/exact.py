"""The exact answer to a case, and the other runs of the reference that show how inexact its own is.

Each takes a call of the reference, so none is made until an entry is about to be refused.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.checking.compare import split
from harness.checking.distance import FLOATS, Distance, has_floats, measure
from harness.checking.structure import FormsDiffer, outcome_pairs
from harness.checking.task_functions import CallSetting, Outcome, TaskFunctions
from harness.checking.torch_settings import using_settings
from harness.model.task import Shape
from harness.model.verdict import Failure
from harness.transport.forms import as_integers, copy_of
from harness.transport.inputs import Inputs
from harness.transport.paths import updated_in
from harness.transport.tree import flatten, unflatten

# Beyond this share of its size, an answer in fp64 is taken to be of another function than the reference's:
# one that depends on its dtype, for example through an epsilon or a random draw.
SAME_FUNCTION_SHARE = 0.1
# A run in fp64 needs twice the bytes of its inputs and result, beside the copies that a run already holds.
_FP64_MEMORY_FACTOR = 8
# In units of the last place: about the most by which the rounding of honest kernels differs.
_NUDGE_ULPS = {torch.float32: 16, torch.float16: 1, torch.bfloat16: 1}
_JUMP_FACTOR = 4
_WITHOUT_TF32 = {"allow_tf32": False, "products": "highest"}
# The tensors and plain values of an answer, by path. It is empty if the answer could not be had.
Parts = dict[str, Any]


class ExactAnswer:
    """What the reference gives for one case when it is run in other ways."""

    def __init__(self, functions: TaskFunctions, shape: Shape, inputs: Inputs, expected: Outcome) -> None:
        self._functions = functions
        self._shape = shape
        self._inputs = inputs
        self._expected = expected

    @functools.cached_property
    def usual(self) -> Parts:
        """The reference's own answer."""
        pairs = outcome_pairs(self._functions.task, self._expected, self._expected)
        return {pair.path: pair.wanted for pair in pairs}

    @functools.cached_property
    def again(self) -> Parts:
        """The reference's answer at a second call."""
        return self._run(copy_of, nullcontext)

    @functools.cached_property
    def in_fp64(self) -> Parts:
        """The answer with inputs and weights in fp64, rounded once to the reference's dtypes."""
        nbytes = sum(tensor.nbytes for tensor in (*self._inputs.regions, *flatten(self._expected)[1]))
        if nbytes * _FP64_MEMORY_FACTOR > self._functions.device.memory_bytes:
            return {}
        return self._run(Tensor.double, _in_fp64, in_fp64=True)

    @functools.cached_property
    def without_tf32(self) -> Parts:
        """The answer at the full precision of its dtype. By default, cuDNN's convolutions have less."""
        return self._run(copy_of, lambda: using_settings(_WITHOUT_TF32)) or self.usual

    @functools.cached_property
    def nudged_up(self) -> Parts:
        """The answer to inputs that are moved by about a rounding error."""
        return self._run(lambda tensor: _nudge(tensor, 1), lambda: using_settings(_WITHOUT_TF32))

    @functools.cached_property
    def nudged_down(self) -> Parts:
        """The answer to inputs whose elements are each moved the other way than in `nudged_up`."""
        return self._run(lambda tensor: _nudge(tensor, -1), lambda: using_settings(_WITHOUT_TF32))

    def has_fp64(self, path: str) -> bool:
        """Whether an output of floats has an answer in fp64 that can be trusted."""
        exact = self.in_fp64.get(path)
        return exact is not None and not measure(self.usual[path], exact).is_over(SAME_FUNCTION_SHARE)

    def best(self, path: str) -> Tensor:
        """The nearest to the exact answer that can be had, for an output of floats."""
        answer: Tensor = (self.in_fp64 if self.has_fp64(path) else self.without_tf32)[path]
        return answer

    def reference_error(self, path: str) -> Distance:
        """How far the reference is from the exact answer, as it is usually run."""
        return measure(self.usual[path], self.best(path))

    def rounding_error(self, path: str) -> Distance:
        """How far the reference is from the exact answer at its dtype's full precision."""
        if self.has_fp64(path):
            return measure(self.without_tf32[path], self.best(path))
        nudged = self.nudged_up or self.without_tf32  # without fp64, a nudge of the inputs shows it
        return measure(nudged[path], self.best(path))

    def nearest(self, path: str, got: Tensor, wanted: Tensor) -> Tensor:
        """Return `wanted`, with each element replaced by another run's if that is nearer to `got`.

        Where an answer jumps, as at a threshold or a near tie, rounding decides the side, and both are right.
        """
        with suppress(torch.OutOfMemoryError):
            others = [run[path] for run in (self.usual, self.nudged_up, self.nudged_down) if run]
            nearest = wanted.clone()
            least_jump = self._least_jump if has_floats(wanted) else 0
            for other in others:
                for chosen, piece, candidate in zip(split(nearest), split(got), split(other), strict=True):
                    is_nearer = (piece.double() - candidate.double()).abs() < (piece.double() - chosen).abs()
                    is_smooth = (candidate.double() - chosen).abs() < least_jump * chosen.double().abs()
                    chosen.copy_(torch.where(is_nearer & ~is_smooth, candidate, chosen))
            return nearest
        return wanted

    @property
    def _least_jump(self) -> float:
        """The share by which an element must move under a nudge, to do more than follow its inputs."""
        dtypes = [tensor.dtype for tensor in self._inputs.tensors if tensor.dtype in _NUDGE_ULPS]
        return _JUMP_FACTOR * max(map(_nudge_share, dtypes), default=0)

    def _run(
        self,
        convert: Callable[[Tensor], Tensor],
        setting: CallSetting,
        in_fp64: bool = False,
    ) -> Parts:
        """Call the reference on inputs whose floats are converted. Not every reference can take them."""
        functions = self._functions
        with suppress(Failure, FormsDiffer, TypeError, torch.OutOfMemoryError):
            tensors = [_converted(tensor, convert) for tensor in self._inputs.tensors]
            data = functions.rebuild(self._shape, self._inputs, tensors)
            result = functions.call_reference(self._shape, data, setting, in_fp64)
            skeleton, outputs = flatten((result, updated_in(data, functions.task.updates)))
            usual = flatten(self._expected)[1]
            if len(outputs) == len(usual):
                rounded = [*map(_rounded_like, outputs, usual)]
                pairs = outcome_pairs(functions.task, self._expected, Outcome(*unflatten(skeleton, rounded)))
                return {pair.path: pair.got for pair in pairs}
        return {}


def _converted(tensor: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """A copy of an input, which the reference may write to."""
    if tensor.dtype not in FLOATS[:3]:
        return copy_of(tensor).requires_grad_(tensor.requires_grad)
    return convert(tensor.detach()).requires_grad_(tensor.requires_grad)


def _rounded_like(output: Tensor, usual: Tensor) -> Tensor:
    if has_floats(output) or output.is_complex():
        return output.detach().to(usual.dtype, copy=True)
    return copy_of(output)


def _nudge_share(dtype: torch.dtype) -> float:
    return _NUDGE_ULPS[dtype] * torch.finfo(dtype).eps


def _nudge(tensor: Tensor, direction: int) -> Tensor:
    """Move each element up or down by a few last places. Equal values stay equal, and whole numbers stay."""
    step = direction * _nudge_share(tensor.dtype)
    nudged = tensor.clone()
    for piece in split(nudged):
        goes_up = as_integers(piece).int() * 0x5BD1E995 > 0  # a hash of its bits
        moved = piece * torch.where(goes_up, 1 + step, 1 - step)
        piece.copy_(torch.where(piece == piece.round(), piece, moved))
    return nudged


@contextmanager
def _in_fp64() -> Iterator[None]:
    with using_settings({"dtype": torch.float64}), _Fp32AsFp64():
        yield


class _Fp32AsFp64(TorchFunctionMode):
    """Gives fp64 to code that names fp32. A narrower dtype stays, since that rounding may be the task."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.float:
            function = Tensor.double
        if function is not Tensor.view:  # which takes a dtype for bits, and not for values
            args = [_widened(argument) for argument in args]
            kwargs = {key: _widened(argument) for key, argument in (kwargs or {}).items()}
        return function(*args, **kwargs or {})


def _widened(argument: Any) -> Any:
    return torch.float64 if argument is torch.float32 else argument
