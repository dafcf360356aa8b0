"""Other values for a task's inputs, made by changing its generator's random draws.

The draws are changed and not the finished tensors, so that a triangular, symmetric or normalised input stays
so: an honest kernel may rely on that.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary


class Values(str, Enum):
    """The kinds of value that an entry is checked on."""

    OWN = "own"
    SIGNED = "signed"
    NEGATIVE = "negative"
    LARGE = "large"
    SMALL = "small"
    PEAKS = "peaks"
    SPIKES = "spikes"


# What a message calls each kind, and how it says that the draws were changed.
WORDS = {
    Values.SIGNED: ("signed values", "spread over both signs"),
    Values.NEGATIVE: ("negative values", "all made negative"),
    Values.LARGE: ("large values", "made 8 times as large"),
    Values.SMALL: ("small values", "made 100 times as small"),
    Values.PEAKS: ("values with peaks", "given peaks of up to 16 at their ends and at random places"),
    Values.SPIKES: ("values with spikes", "given a few huge values at their ends and at random places"),
}
_FACTORS = {Values.SIGNED: 1, Values.LARGE: 8, Values.SMALL: 0.01}
# Large enough to stand out in a softmax, and small enough for a bare `exp`.
_PEAK = 16
_LEAST_SPIKE = 100
# The outliers at each end of a draw, and at random places.
_AT_EACH_END = 8
_SCATTERED = 48
_UNIFORM = ("rand", "rand_like", "uniform_")
_NORMAL = ("randn", "randn_like", "normal_")
# These raise, or fault on a GPU, for a value outside their range.
_NEEDS_ITS_RANGE = ("bernoulli", "bernoulli_", "multinomial", "poisson", "normal")


@dataclass(frozen=True)
class DrawRules:
    """What a task's inputs allow of changed draws. Validation finds these."""

    kept: tuple[int, ...] = ()  # the numbers of the draws that stay as they are
    signed: bool = True  # whether the reference can take negative values
    largest: float = math.inf  # that its dtype can square


class _Draws(TorchFunctionMode):
    """Numbers a generator's draws, in the order in which it makes them."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def _number_of(self, name: str, result: Any) -> int | None:
        """The number of the draw that a call made, if it made one. Weights and scalars are left alone."""
        if name not in (*_UNIFORM, *_NORMAL) or isinstance(result, torch.nn.Parameter):
            return None
        if not result.is_floating_point() or result.numel() < 2:
            return None
        self.count += 1
        return self.count


class DrawTracer(_Draws):
    """Finds the draws that become indices, masks or probabilities, which a change would make invalid."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: set[int] = set()
        self._sources = WeakTensorKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        number = self._number_of(name, result)
        if number:
            self._sources[result] = {number}
            return result
        sources: set[int] = set()
        for tensor in _tensors_in([*args, *(kwargs or {}).values()]):
            sources |= self._sources.get(tensor, set())
        if name in _NEEDS_ITS_RANGE:
            self.kept |= sources
        for tensor in _tensors_in([args[0] if name == "__setitem__" else result]):
            if tensor.is_floating_point() or tensor.is_complex():
                self._sources[tensor] = sources
            elif not name.endswith("_like") and not name.startswith("new_"):
                self.kept |= sources
        return result


class ChangedDraws(_Draws):
    """Turns each of a generator's draws into values of another kind."""

    def __init__(self, values: Values, rules: DrawRules, label: bytes) -> None:
        """`label` decides the places and sizes of any outliers."""
        super().__init__()
        self._values = values
        self._rules = rules
        self._random = random.Random(label)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        number = self._number_of(name, result)
        if number and number not in self._rules.kept:
            self._change(result.detach(), _range_of(name, args, kwargs or {}))
        return result

    def _change(self, draw: Tensor, bounds: tuple[float, float] | None) -> None:
        size = max(map(abs, bounds)) if bounds else 1
        if self._values is Values.PEAKS:
            _raise_ends_of_rows(draw, _PEAK * size)
            self._scatter(draw, _PEAK * size, sign_at_ends=1)
        elif self._values is Values.SPIKES:
            # So large that each one shows in a mean over the whole draw.
            spike = max(_LEAST_SPIKE, draw.numel() / _SCATTERED) * size
            self._scatter(draw, min(spike, self._rules.largest), sign_at_ends=-1)
        elif self._values is Values.NEGATIVE:
            draw.abs_().neg_()
        elif bounds and bounds[0] < bounds[1] and self._rules.signed:
            low, high = bounds
            draw.sub_((low + high) / 2).mul_(2 * size / (high - low) * _FACTORS[self._values])
        else:
            draw.mul_(_FACTORS[self._values])

    def _scatter(self, draw: Tensor, height: float, sign_at_ends: int) -> None:
        """Put outliers where kernels skip elements. The last is the most extreme, for a maximum's sake."""
        count = draw.numel()
        near = min(_AT_EACH_END, count // 16)
        places = [*range(near), *range(count - near, count)]
        places += self._random.sample(range(count), min(_SCATTERED, count // 16))
        outliers = {place: self._random.choice((-1, 1)) * self._random.uniform(0.7, 0.9) for place in places}
        outliers[0] = sign_at_ends * self._random.uniform(0.9, 0.95)
        outliers[count - 1] = sign_at_ends * self._random.uniform(0.95, 1)
        heights = torch.tensor([*outliers.values()], dtype=draw.dtype, device=draw.device) * height
        index = torch.tensor([*outliers], device=draw.device)
        draw.put_(index, heights if self._rules.signed else heights.abs())


def _raise_ends_of_rows(draw: Tensor, height: float) -> None:
    """Raise the last element of every third row, and the first of others, to show in a mean over rows."""
    if draw.dim() > 1:
        for ends in (draw[..., 0::3, -1], draw[..., 1::3, 0]):
            ends.add_(0.75 * height)


def _range_of(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[float, float] | None:
    """The bounds of a uniform draw. A normal one has none."""
    if name != "uniform_":
        return (0, 1) if name in _UNIFORM else None
    low = args[1] if len(args) > 1 else kwargs.get("from", 0)
    high = args[2] if len(args) > 2 else kwargs.get("to", 1)
    return low, high


def _tensors_in(items: Sequence[Any]) -> list[Tensor]:
    found = []
    for item in items:
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, list | tuple):
            found += _tensors_in(item)
    return found
