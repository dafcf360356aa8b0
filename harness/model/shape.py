"""Shapes as people type them, and what a task promises of their sizes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness.common.errors import UsageError
from harness.model.task import Shape, Task, shape_label

# A comma parts two sizes only before a name, so `m=96,128,k=256` has a list in it.
_BETWEEN = re.compile(r"[,;\s]+(?=[^\W\d]\w*\s*=)")


def read_shape(text: str, task: Task, device_kind: str) -> Shape:
    """Parse text such as `m=256,k=512`. Sizes left out come from the task's first benchmark."""
    shapes = task.shapes[device_kind]
    shape, known = dict(shapes.benchmarks[0]), (*shapes.benchmarks, *shapes.tests)

    def error(problem: str) -> UsageError:
        return UsageError(f"--shape {text}: {problem}; a shape of {task.name} is {shape_label(known[0])}")

    for part in _BETWEEN.split(text.strip(" ,;")):
        key, _, value = (word.strip() for word in part.partition("="))
        usual = [example[key] for example in known if key in example]
        if not value:
            raise error("write each size as name=value")
        if not usual:
            raise error(f"there is no size `{key}`")
        shape[key] = read_value(value)
        if isinstance(shape[key], list) and not any(isinstance(example, list) for example in usual):
            raise error(f"{key} takes one value")
        usual = [size for example in usual for size in as_list(example)]
        for size in as_list(shape[key]):
            if all(type(example) is int and example > 0 for example in usual) and (
                type(size) is not int or not 0 < size < 2**40
            ):
                raise error(f"{key} must be a whole number above zero, and of a size that can be made")
            if rule := broken_promise(key, size, task.multiple_of):
                raise error(f"{key} {rule}")
    return shape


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


def broken_promise(key: str, size: Any, multiple_of: Mapping[str, float]) -> str:
    """How a size breaks the task's `multiple_of`; empty if it does not."""
    step = multiple_of.get(key)
    if step and (not isinstance(size, int) or size <= 0 or size % step):
        return f"must be a positive whole number and divide by {step:g}"
    return ""


def typed(shape: Shape) -> str:
    """A shape as one word of a command line."""
    return shape_label(shape).replace(" ", ",")
