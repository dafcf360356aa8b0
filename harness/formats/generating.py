"""Calling a task's generator, which need not take all that the harness can offer."""

import ast
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from harness.errors import UsageError
from harness.model.task import Shape, Task


def generate(generator: Callable[..., Any], shape: Shape, **offered: Any) -> Any:
    parameters = _parameters(generator)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return generator(
        **{key: value for key, value in offered.items() if takes_any or key in parameters} | {**shape}
    )


def require_fit(task: Task, generator: ast.FunctionDef) -> None:
    """Name a shape that the generator could not be called with, without importing it."""
    arguments, function = generator.args, f"`{task.generator}` in task.py"
    if generator.decorator_list or arguments.kwarg:
        return
    takes = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    needs = takes[: len(arguments.args) - len(arguments.defaults)]
    for name in ("seed", "device", *["full_range"] * bool(task.full_range)):
        if name not in takes:
            raise UsageError(f"tasks/{task.name}.yml, generator: {function} must take `{name}`; add it")
    for prefix, shapes in (("", task.shapes["cuda"]), ("cpu.", task.shapes["cpu"])):
        for key, listed in (("tests", shapes.tests), ("benchmarks", shapes.benchmarks)):
            for at, shape in enumerate(listed):
                where = f"tasks/{task.name}.yml, {prefix}{key}[{at}]"
                for name in shape.keys() - takes:
                    raise UsageError(f"{where}: {function} takes no `{name}`; it takes {', '.join(takes)}")
                for name in {*needs} - {*shape, "seed", "device"}:
                    raise UsageError(f"{where}: {function} needs `{name}`; add it to the shape")


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters
