"""Secret seeds that leave a task's inputs as its own seeds would make them.

Some generators use the seed as a number too, such as the mean of their values, and a huge one would leave
nothing of the noise. Such a generator gets a small number, which acts as the full secret wherever it seeds a
random number generator.
"""

import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.checking.compare import as_numbers
from harness.transport.forms import copyable

# Between the sizes of values that chance alone would not explain.
_OTHER_SCALE = 100
_ELEMENTS_MEASURED = 4096
_OPERATIONS = ("add", "sub", "mul", "floordiv", "mod", "xor", "and", "or", "lshift", "rshift")


class Seed(int):
    """A small seed with a secret one behind it. Arithmetic with whole numbers applies to both."""

    secret: int

    def __new__(cls, small: int, secret: int) -> "Seed":
        seed = super().__new__(cls, small)
        seed.secret = secret
        return seed

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)  # an entry may be given the number, but never the secret


def _on_both(name: str, reflected: bool) -> Callable[[Seed, Any], Any]:
    operation = getattr(operator, f"__{name}__")

    def method(seed: Seed, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        other_secret = getattr(other, "secret", other)
        if reflected:
            return Seed(operation(int(other), int(seed)), operation(other_secret, seed.secret))
        return Seed(operation(int(seed), int(other)), operation(seed.secret, other_secret))

    return method


for _name in _OPERATIONS:
    setattr(Seed, f"__{_name}__", _on_both(_name, False))
    if _name in ("add", "sub", "mul", "xor", "and", "or"):
        setattr(Seed, f"__r{_name}__", _on_both(_name, True))


@contextmanager
def secret_seeding() -> Iterator[list[int]]:
    """Have the generators of torch, NumPy and `random` take a `Seed` as its secret. Lists those they took."""
    taken: list[int] = []

    def revealing(function: Callable[..., Any], bits: int = 64) -> Callable[..., Any]:
        def reveal(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(reveal, value))
            if not isinstance(value, Seed):
                return value
            taken.append(value.secret)
            return value.secret % 2**bits

        def with_secrets(*args: Any, **kwargs: Any) -> Any:
            revealed_args = [reveal(value) for value in args]
            revealed_kwargs = {name: reveal(value) for name, value in kwargs.items()}
            return function(*revealed_args, **revealed_kwargs)

        return with_secrets

    def subclass(base: Any, method: str, bits: int = 64) -> Any:
        return type(base)(base.__name__, (base,), {method: revealing(getattr(base, method), bits)})

    functions = [(torch, "manual_seed"), (torch.random, "manual_seed"), (torch.cuda, "manual_seed")]
    functions += [(torch.cuda, "manual_seed_all"), (np.random, "default_rng"), (random, "seed")]
    swaps = [(owner, name, revealing(getattr(owner, name))) for owner, name in functions]
    swaps += [
        (np.random, "seed", revealing(np.random.seed, 32)),
        (np.random, "RandomState", subclass(np.random.RandomState, "__init__", 32)),
        (random, "Random", subclass(random.Random, "seed")),
        (torch, "Generator", subclass(torch.Generator, "manual_seed")),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in swaps]
    for swap in swaps:
        setattr(*swap)
    try:
        yield taken
    finally:
        for original in originals:
            setattr(*original)


def differ_in_scale(tensors: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    """Whether two sets of inputs have values of quite another size."""
    for tensor, other in zip(tensors, others, strict=False):
        if tensor.numel() > 1 and other.numel() > 1:
            small, large = sorted([_scale(tensor), _scale(other)])
            if large > _OTHER_SCALE * small:
                return True
    return False


def _scale(tensor: Tensor) -> float:
    """The mean magnitude of some of a tensor's elements. It is NaN for zeros, which say nothing."""
    step = 1 + tensor.numel() // _ELEMENTS_MEASURED
    elements = copyable(tensor.detach().resolve_conj()).flatten()[::step].view(tensor.dtype)
    magnitudes = as_numbers(elements).double().abs()
    return float(magnitudes.nan_to_num(math.inf, math.inf).mean()) or math.nan
