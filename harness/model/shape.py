"""Shapes as people type them, and the rules that a task sets for their sizes."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from harness.common.errors import UsageError
from harness.model.task import Shape, Task, shape_label

# A comma parts two sizes only before a name, so `m=96,128,k=256` has a list in it.
_BETWEEN = re.compile(r"[,;\s]+(?=[^\W\d]\w*\s*=)")
_LARGEST_SIZE = 2**40


def read_shape(text: str, task: Task, device_kind: str) -> Shape:
    """Parse text such as `m=256,k=512`. Sizes left out come from the task's first benchmark."""
    shapes = task.shapes[device_kind]
    examples = (*shapes.benchmarks, *shapes.tests)
    shape = dict(examples[0])
    for part in _BETWEEN.split(text.strip(" ,;")):
        key, _, value = (word.strip() for word in part.partition("="))
        shape[key] = read_value(value)
        problem = _size_problem(key, shape[key], examples, task) if value else "write each size as name=value"
        if problem:
            raise UsageError(
                f"--shape {text}: {problem}; a shape of {task.name} is {shape_label(examples[0])}"
            )
    return shape


def _size_problem(key: str, value: Any, examples: Sequence[Shape], task: Task) -> str:
    """Say how a typed size differs in kind from those of the task's own shapes. Empty if it does not."""
    usual_values = [example[key] for example in examples if key in example]
    if not usual_values:
        return f"there is no size `{key}`"
    if isinstance(value, list) and not any(isinstance(usual, list) for usual in usual_values):
        return f"{key} takes one value"
    usual_sizes = [size for usual in usual_values for size in as_list(usual)]
    is_count = all(type(size) is int and size > 0 for size in usual_sizes)
    for size in as_list(value):
        if is_count and not (type(size) is int and 0 < size < _LARGEST_SIZE):
            return f"{key} must be a whole number above zero, and of a size that can be made"
        problem = multiple_of_problem(key, size, task.multiple_of)
        if problem:
            return f"{key} {problem}"
    return ""


def read_value(text: str) -> Any:
    """Parse a number, a boolean or a word, or a list of them with commas between."""
    text = text.strip()
    if "," in text or text[:1] in ("[", "("):
        return [read_value(item) for item in text.strip("[]()").replace("[", "").split(",") if item.strip()]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text.strip("'\""))


def as_list(sizes: Any) -> list[Any]:
    return sizes if isinstance(sizes, list) else [sizes]


def multiple_of_problem(key: str, size: Any, multiple_of: Mapping[str, float]) -> str:
    """Say how a size breaks the task's `multiple_of`. Empty if it does not."""
    step = multiple_of.get(key)
    if not step:
        return ""
    if isinstance(size, int) and size > sys.float_info.max:  # dividing by the step makes a float of it
        return "is too large to be a size"
    if not isinstance(size, int) or size <= 0 or size % step:
        return f"must be a positive whole number and divide by {step:g}"
    return ""


def typed(shape: Shape) -> str:
    """A shape as one word of a command line."""
    return shape_label(shape).replace(" ", ",")
