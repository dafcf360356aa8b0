"""Noticing that a task's code has replaced a function that other tasks rely on."""

import builtins
import math
import random

import torch
from torch import nn

_OWNERS = [
    *(builtins, math, random),
    *(torch, torch.Tensor, torch.linalg, torch.fft, torch.special, nn, nn.functional, nn.init),
    *(layer for layer in vars(nn).values() if isinstance(layer, type)),
]
# torch's compiler wraps these when it is first used.
_WRAPPED_BY_TORCH = {(torch, "manual_seed"), (nn.Module, "__init__"), (nn.Module, "__setstate__")}


class Originals:
    """The functions and classes of torch and of Python, as they are now."""

    def __init__(self) -> None:
        self._found = [
            (owner, name, value)
            for owner in _OWNERS
            for name, value in vars(owner).items()
            if callable(value) and (owner, name) not in _WRAPPED_BY_TORCH
        ]
        # A tensor inherits its methods, so to replace one is to add it.
        self._tensor_names = {*vars(torch.Tensor)}

    def are_in_place(self) -> bool:
        has_same_names = vars(torch.Tensor).keys() == self._tensor_names
        return has_same_names and all(vars(owner).get(name) is value for owner, name, value in self._found)
