"""Sizes that a task file gives as text, though they are numbers."""

import re
from collections.abc import Collection
from typing import Any

from harness.model.shape import as_list, read_value
from harness.model.task import Shape, Shapes

_NUMERAL = re.compile(r"\s*[-+]?(0|[1-9]\d{0,30})?(\.\d+)?(?<=\d)([eE][-+]?\d{1,2})?\s*")


def with_numbers(shapes: Shapes, code: Collection[bytes]) -> Shapes:
    """Read sizes such as `"1024"` as numbers, and `1e-5` too, which YAML takes for text.

    Text stays text if the task's code has it in quotes, or if other shapes have words under that key.
    """
    keys_with_words = set()
    for shape in (*shapes.tests, *shapes.benchmarks):
        for key, sizes in shape.items():
            if any(isinstance(size, str) and not _is_numeral(size, code) for size in as_list(sizes)):
                keys_with_words.add(key)

    def read(shape: Shape) -> Shape:
        return {
            key: size if key in keys_with_words else _as_number(size, code) for key, size in shape.items()
        }

    return Shapes(tuple(map(read, shapes.tests)), tuple(map(read, shapes.benchmarks)))


def _as_number(size: Any, code: Collection[bytes]) -> Any:
    if isinstance(size, list):
        return [_as_number(item, code) for item in size]
    if isinstance(size, str) and _is_numeral(size, code):
        return read_value(size)
    return size


def _is_numeral(text: str, code: Collection[bytes]) -> bool:
    if not _NUMERAL.fullmatch(text):
        return False
    spellings = (f'"{text}"'.encode(), f"'{text}'".encode())
    return not any(quoted in file for quoted in spellings for file in code)
