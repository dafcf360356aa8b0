"""torch's global settings, which one task's code may change and the next must not inherit."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch

_CUDA = torch.backends.cuda
_MATMUL_FLAGS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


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
    **{name: _attribute(torch.backends.cudnn, name) for name in ("allow_tf32", "benchmark", "enabled")},
    "deterministic cuDNN": _attribute(torch.backends.cudnn, "deterministic"),
    **{name: _attribute(_CUDA.matmul, name) for name in _MATMUL_FLAGS},
    **{
        kind: (getattr(_CUDA, f"{kind}_enabled"), getattr(_CUDA, f"enable_{kind}"))
        for kind in ("flash_sdp", "mem_efficient_sdp", "math_sdp", "cudnn_sdp")
    },
    "BLAS": (_CUDA.preferred_blas_library, _CUDA.preferred_blas_library),
    "linear algebra": (_CUDA.preferred_linalg_library, _CUDA.preferred_linalg_library),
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
