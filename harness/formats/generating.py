"""Calling a task's generator, which need not take all that the harness can offer."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from harness.model.task import Shape


def generate(generator: Callable[..., Any], shape: Shape, **offered: Any) -> Any:
    """Call `generator` with the shape, and with those of `offered` that it has parameters for."""
    parameters = _parameters(generator)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    accepted = {key: value for key, value in offered.items() if takes_any or key in parameters}
    return generator(**{**accepted, **shape})


@functools.lru_cache(8)
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters
