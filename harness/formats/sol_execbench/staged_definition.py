"""The `reference` module of a SOL-ExecBench or flashinfer-trace problem: its inputs, and its check.

This file is laid beside the problem's own code and JSON. Nothing in the harness imports it.
"""

import importlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

problem = importlib.import_module("problem")
_PROBLEM = json.loads(Path(__file__).with_name("problem.json").read_bytes())
_DEFINITION = _PROBLEM["definition"]
_WORKLOADS = _PROBLEM["workloads"]
_IS_FLASHINFER = _PROBLEM["is_flashinfer"]
# `inputs` by name, the size of every one of the `axes`, and the label of the `workload`.
Data = dict[str, Any]
_Spec = Mapping[str, Any]


def generate_input(seed: int, device: torch.device | str, **shape: int) -> Data:
    label = " ".join(f"{key}={value}" for key, value in shape.items())
    if label not in _WORKLOADS:  # a --shape follows the first workload's rules
        label = next(iter(_WORKLOADS))
    axes = _all_axes(shape)
    specs = _WORKLOADS[label]["inputs"]
    torch.manual_seed(seed)
    inputs = {name: spec["value"] for name, spec in specs.items() if spec["type"] == "scalar"}
    if any(spec["type"] == "custom" for spec in specs.values()):
        make = getattr(problem, _DEFINITION["custom_inputs_entrypoint"])
        inputs |= make(axes | inputs, torch.device(device))
    for name, tensor in _DEFINITION["inputs"].items():
        spec = specs.get(name, {})
        if spec.get("type") == "safetensors":
            load_file = importlib.import_module("safetensors.torch").load_file
            inputs[name] = load_file(Path(_PROBLEM["root"], spec["path"]))[spec["tensor_key"]].to(device)
        elif name not in inputs:
            drawn = _random(name, _sizes(tensor, axes), getattr(torch, tensor["dtype"]), device)
            inputs[name] = drawn.item() if tensor["shape"] is None else drawn
    return {"inputs": {name: inputs[name] for name in _DEFINITION["inputs"]}, "axes": axes, "workload": label}


def _all_axes(given: Mapping[str, int]) -> dict[str, int]:
    axes = _DEFINITION["axes"]
    sizes = {name: given.get(name, axis["value"]) for name, axis in axes.items() if axis["type"] != "expr"}
    waiting = {
        name: compile(axis["expression"], name, "eval") for name, axis in axes.items() if name not in sizes
    }
    while waiting:
        ready = [name for name, code in waiting.items() if set(code.co_names) <= sizes.keys()]
        # With none ready, evaluating the first raises the error that names what it lacks.
        name = ready[0] if ready else next(iter(waiting))
        sizes[name] = int(eval(waiting.pop(name), {"__builtins__": {}}, sizes))
    return sizes


def _sizes(tensor: _Spec, axes: Mapping[str, int]) -> list[int]:
    return [axes[size] if size in axes else int(size) for size in tensor["shape"] or ()]


def _random(name: str, sizes: Sequence[int], dtype: torch.dtype, device: torch.device | str) -> Tensor:
    if dtype == torch.float4_e2m1fn_x2:
        return torch.randint(256, sizes, dtype=torch.uint8, device=device).view(dtype)
    if not dtype.is_floating_point:
        low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
        return torch.randint(low, high, sizes, device=device).to(dtype)
    values = torch.randn(sizes, device=device)
    if not _IS_FLASHINFER:
        values = _as_named(name, values)
    if dtype.itemsize == 1:
        values = values.clamp(-2, 2)
    return values.to(dtype)


def _as_named(name: str, values: Tensor) -> Tensor:
    """Turn normal values into the kind that an input's name suggests, as SOL-ExecBench does."""
    if re.search(r"norm\w*_(weight|bias)$", name):
        return torch.full_like(values, name.endswith("weight"))
    if "mask" in name and values.dim() > 1 and re.search("causal|attention|attn", name):
        return torch.full_like(values, -1e4).triu(1)
    trigonometric = re.search(r"(?:^|_)(cos|sin)(?:_|$)", name)
    if trigonometric:
        angles = values * torch.pi
        return angles.cos() if trigonometric[1] == "cos" else angles.sin()
    if re.search(r"(^|_)(var|variance|rstd|std)$", name):
        return values.abs() + 0.1
    if name == "attn_weights":
        return values.softmax(-1)
    if name in ("A", "A_log", "A_cumsum", "g"):
        return -values.abs()
    if values.dim() > 1 and re.search("weight|_proj$", name):
        scale: float = values.size(-1) ** 0.5
        return values / scale
    return values


def kernel_of(run: Callable[..., Any], passes_outputs: bool = False) -> Callable[[Data], Any]:
    """A function from `data` to a tuple of outputs, which `run` either returns or is given to fill."""

    def kernel(data: Data) -> Any:
        inputs = data["inputs"].values()
        if passes_outputs:
            device = next((item.device for item in inputs if isinstance(item, Tensor)), None)
            outputs = tuple(
                torch.empty(_sizes(spec, data["axes"]), dtype=getattr(torch, spec["dtype"]), device=device)
                for spec in _DEFINITION["outputs"].values()
            )
            run(*inputs, *outputs)
            return outputs
        result = run(*inputs)
        if isinstance(result, dict):
            return tuple(result.get(name) for name in _DEFINITION["outputs"])
        return tuple(result) if isinstance(result, list | tuple) else (result,)

    return kernel


def ref_kernel(data: Data) -> tuple[Any, ...]:
    results = kernel_of(problem.run)(data)
    outputs = []
    for result, spec in zip(results, _DEFINITION["outputs"].values(), strict=True):
        if isinstance(result, Tensor):
            result = result.to(getattr(torch, spec["dtype"]))
        outputs.append(result)
    return tuple(outputs)


class Complaint(str):
    """A text that says what is wrong with a result, or is empty.

    `errors` holds the result's largest absolute and relative error.
    """

    errors: tuple[float, float] | None = None


def check_implementation(data: Data, result: Any) -> Complaint:
    names = list(_DEFINITION["outputs"])
    expected = ref_kernel(data)
    if not isinstance(result, tuple) or len(result) != len(names):
        return Complaint(f"it must give {len(names)} outputs: {', '.join(names)}")
    problems = []
    absolute_errors = []
    relative_errors = []
    for name, got, wanted in zip(names, result, expected, strict=True):
        if not isinstance(wanted, Tensor) and isinstance(got, bool | int | float):
            got = torch.tensor(got, dtype=torch.float64)
            wanted = torch.tensor(wanted, dtype=torch.float64)
        for form in ("shape", "dtype", "device"):
            got_form = getattr(got, form, None)
            wanted_form = getattr(wanted, form, "that of a number")
            if got_form != wanted_form:
                return Complaint(f"{name} has {form} {got_form}; expected {wanted_form}")
        tolerance = _WORKLOADS[data["workload"]].get("tolerance", {})
        problem, (absolute_error, relative_error) = _compare(got, wanted, tolerance)
        if problem:
            problems.append(f"in {name}, {problem}")
        absolute_errors.append(absolute_error)
        relative_errors.append(relative_error)
    complaint = Complaint("; ".join(problems))
    complaint.errors = max(absolute_errors), max(relative_errors)
    return complaint


def _compare(got: Tensor, wanted: Tensor, tolerance: _Spec) -> tuple[str, tuple[float, float]]:
    """Say what is wrong with one output, if anything, and give its largest absolute and relative error."""
    if not wanted.numel():
        return "", (0.0, 0.0)
    if wanted.dtype == torch.float4_e2m1fn_x2:  # its bytes must be the same
        got = got.view(torch.uint8)
        wanted = wanted.view(torch.uint8)
    wide = torch.float32 if wanted.is_floating_point() and wanted.itemsize < 8 else torch.float64
    got = got.to(wide)
    wanted = wanted.to(wide)
    if tolerance.get("allow_negative_inf"):
        both = got.isneginf() & wanted.isneginf()
        got = got.masked_fill(both, 0)
        wanted = wanted.masked_fill(both, 0)
    error = (got - wanted).abs()
    absolute_error = float(error.nan_to_num(0, 0).max())
    relative_error = float((error / (wanted.abs() + 1e-8)).nan_to_num(0, 0).max())
    problem = _first_problem(got, wanted, error, absolute_error, tolerance)
    return problem, (absolute_error, relative_error)


def _first_problem(got: Tensor, wanted: Tensor, error: Tensor, largest_error: float, tolerance: _Spec) -> str:
    """Say which of the format's rules an output breaks first. The text is empty if it breaks none."""
    if not error.isfinite().all():
        return "there is an infinity or a NaN"
    if not _IS_FLASHINFER and wanted.any() and not got.any():
        return "all is zero"
    atol = tolerance.get("max_atol", 0.01)
    scaled_rtol = tolerance.get("max_rtol", 0.01) * wanted.abs()
    if _IS_FLASHINFER:
        wrong = (error > atol) & (error > scaled_rtol)
        needed_share = 0.95 if _DEFINITION["op_type"] == "moe" else 1
    else:
        wrong = error > atol + scaled_rtol
        needed_share = tolerance.get("required_matched_ratio", 0.99)
    wrong_count = int(wrong.sum())
    if wrong.numel() - wrong_count < needed_share * wrong.numel():
        tally = f"{wrong_count:,} of {wrong.numel():,} elements are wrong, by up to {largest_error:.3g}"
        return f"{tally}; {100 * needed_share:g}% must be right"
    cap = tolerance.get("max_error_cap")
    if cap is not None and largest_error > cap:
        return f"an error of {largest_error:.3g} is over the cap of {cap}"
    return ""
