"""KernelBench's problems at sizes that a CPU can judge in a second."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_CAPS = (4096, 1024, 256, 128, 64, 32, 16)
_BATCH = 8
# Over a call's inputs, weights and intermediate results.
_MOST_ELEMENTS = 6_000_000


def shrunk(source: str) -> str | None:
    """The problem with its top-level sizes capped, by the largest cap that is small enough, if any is."""
    for cap in _CAPS:
        smaller = _capped(source, cap)
        with suppress(Exception):  # sizes that are written into its model no longer fit
            if _elements(smaller) <= _MOST_ELEMENTS:
                return smaller
    return None


def _capped(source: str, cap: int) -> str:
    tree = ast.parse(source)
    for statement in tree.body:
        if not isinstance(statement, ast.Assign):
            continue
        most = _BATCH if ast.unparse(statement.targets[0]) == "batch_size" else cap
        for node in ast.walk(statement.value):
            if isinstance(node, ast.Constant) and type(node.value) is int:
                node.value = min(node.value, most)
    return ast.unparse(tree)


def _elements(source: str) -> int:
    problem: dict[str, Any] = {}
    with torch.device("meta"), torch.no_grad(), _ElementCounter() as counter:
        exec(source, problem)
        problem["Model"](*problem["get_init_inputs"]())(*problem["get_inputs"]())
    return int(counter.count)


class _ElementCounter(TorchFunctionMode):
    count = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, given: Sequence[Any] = (), named: Any = None
    ) -> Any:
        result = function(*given, **named or {})
        self.count += result.numel() if isinstance(result, torch.Tensor) else 0
        if self.count > _MOST_ELEMENTS:
            raise MemoryError
        return result
