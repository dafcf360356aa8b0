"""torch's global settings, which one task's code may change and the next must not inherit."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


def _set_deterministic(mode: bool) -> None:
    torch.use_deterministic_algorithms(mode)  # looked up now, since a judge replaces it


_SETTINGS: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "device": (
        torch.get_default_device,
        lambda it: torch.set_default_device(None if it.type == "cpu" else it),
    ),
    "gradients": (torch.is_grad_enabled, torch.set_grad_enabled),
    "deterministic": (torch.are_deterministic_algorithms_enabled, _set_deterministic),
    "products": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    **{name: _attribute(torch.backends.cudnn, name) for name in ("allow_tf32", "benchmark")},
}


def swap_settings(wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Apply these settings, and return the ones that were in force."""
    before = {}
    for name, (read, write) in _SETTINGS.items():
        # torch will not tell the precision once its two ways to set it are mixed.
        with suppress(RuntimeError):
            before[name] = read()
            if wanted.get(name, before[name]) != before[name]:
                write(wanted[name])
    return before


@contextmanager
def using_settings(wanted: Mapping[str, Any]) -> Iterator[None]:
    before = swap_settings(wanted)
    try:
        yield
    finally:
        swap_settings(before)
