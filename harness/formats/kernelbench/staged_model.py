"""The `reference` module of a KernelBench problem: its inputs and its model, as functions.

This file is laid beside the problem, with its two settings filled in. Nothing in the harness imports it.
"""

import copy
import importlib
from collections.abc import Callable
from typing import Any

import torch

from harness.formats.slow_draws import OF_WEIGHTS, drawing_in_pieces

PRECISION = "fp32"
# Whether integers and booleans are cast too, as by KernelBench's evaluator.
CASTS_ALL = False
_DTYPE = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[PRECISION]
# KernelBench copies no weights: it draws each model's from this seed, on the CPU.
_WEIGHTS_SEED = 42

problem = importlib.import_module("problem")
_models: dict[Callable[..., Any], Any] = {}  # by their classes
_drawn: dict[Callable[..., Any], Any] = {}  # likewise, but still on the CPU


def generate_input(precision: str, seed: int, device: torch.device | str) -> list[Any]:
    if precision != PRECISION:
        raise ValueError(f"for another precision, add it to the problem's path, as in FILE.py:{precision}")
    # The judge has seeded the CPU. `torch.manual_seed` would take a millisecond for each unused accelerator.
    torch.cuda.manual_seed_all(seed)
    try:
        with torch.device(device):
            inputs = [*problem.get_inputs()]
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError):  # it mixes in something that is bound to the CPU, such as NumPy
        inputs = [*problem.get_inputs()]
    for at in range(len(inputs)):  # one at a time, since a second copy of all may not fit
        if isinstance(inputs[at], torch.Tensor):
            dtype = _DTYPE if CASTS_ALL or inputs[at].is_floating_point() else None
            inputs[at] = inputs[at].to(device, dtype)
    return inputs


def _new_model(model_class: Callable[..., Any]) -> Any:
    torch.manual_seed(_WEIGHTS_SEED)
    arguments = problem.get_init_inputs()
    torch.manual_seed(_WEIGHTS_SEED)
    with torch.no_grad(), drawing_in_pieces(OF_WEIGHTS):
        return model_class(*arguments)


def draw_weights() -> None:
    """Make the problem's own model on the CPU, ahead of its first call."""
    if problem.Model not in _models and problem.Model not in _drawn:
        _drawn[problem.Model] = _new_model(problem.Model)


def kernel_of(model_class: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    """A function that calls a model of this class. The first call makes the model, on its inputs' device."""

    def kernel(data: list[Any]) -> Any:
        with torch.no_grad():
            if model_class not in _models:
                device = next((item.device for item in data if isinstance(item, torch.Tensor)), None)
                model = _drawn.pop(model_class) if model_class in _drawn else _new_model(model_class)
                _models[model_class] = model.to(device=device, dtype=_DTYPE)
            return _models[model_class](*data)

    return kernel


ref_kernel = kernel_of(problem.Model)


def weight_bytes() -> int:
    """The GPU memory that the model of `ref_kernel` holds between its calls."""
    model = _models[problem.Model]
    attributes = [value for module in model.modules() for value in vars(module).values()]
    held = [it for it in (*model.parameters(), *model.buffers(), *attributes) if isinstance(it, torch.Tensor)]
    storages = [tensor.untyped_storage() for tensor in held if not tensor.is_cpu]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def fp64_kernel(data: list[Any]) -> Any:
    """Call a copy of the model that `ref_kernel` has made, with the same weights in fp64."""
    model = copy.deepcopy(_models[problem.Model]).double()
    for module in model.modules():
        for name, value in vars(module).items():
            if isinstance(value, torch.Tensor) and value.is_floating_point():  # neither weight nor buffer
                vars(module)[name] = value.double()
    with torch.no_grad():
        return model(*data)
