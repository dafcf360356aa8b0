"""Calling the CUDA driver."""

from typing import Any

from cuda.bindings import driver as cu

__all__ = ["DriverError", "check", "cu"]


class DriverError(RuntimeError):
    """A CUDA driver call failed."""


def check(returned: tuple[Any, ...]) -> Any:
    """Return a driver call's value, or raise DriverError if its status is a failure."""
    status, *values = returned
    if status != cu.CUresult.CUDA_SUCCESS:
        _, text = cu.cuGetErrorString(status)
        raise DriverError(f"CUDA error: {(text or b'unknown').decode()} ({status.name})")
    return values[0] if values else None
