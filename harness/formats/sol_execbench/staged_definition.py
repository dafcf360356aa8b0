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
_DEFINITION, _WORKLOADS, _IS_FLASHINFER = (
    _PROBLEM[key] for key in ("definition", "workloads", "is_flashinfer")
)
# `inputs` by name, the size of every one of the `axes`, and the label of the `workload`.
Data = dict[str, Any]
_Spec = Mapping[str, Any]


def generate_input(seed: int, device: torch.device | str, **shape: int) -> Data:
    label = " ".join(f"{key}={value}" for key, value in shape.items())
    label = label if label in _WORKLOADS else next(iter(_WORKLOADS))  # for a --shape, the first one's rules
    axes, specs = _all_axes(shape), _WORKLOADS[label]["inputs"]
    torch.manual_seed(seed)
    inputs = {name: spec["value"] for name, spec in specs.items() if spec["type"] == "scalar"}
    if any(spec["type"] == "custom" for spec in specs.values()):
        make = getattr(problem, _DEFINITION["custom_inputs_entrypoint"])
        inputs |= make(axes | inputs, torch.device(device))
    for name, tensor in _DEFINITION["inputs"].items():
        if (spec := specs.get(name, {})).get("type") == "safetensors":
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
        name = next(
            (name for name, code in waiting.items() if {*code.co_names} <= {*sizes}), next(iter(waiting))
        )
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
    values = values if _IS_FLASHINFER else _as_named(name, values)
    return (values.clamp(-2, 2) if dtype.itemsize == 1 else values).to(dtype)


def _as_named(name: str, values: Tensor) -> Tensor:
    """SOL-ExecBench gives an input the kind of values that its name suggests."""
    if re.search(r"norm\w*_(weight|bias)$", name):
        return torch.full_like(values, name.endswith("weight"))
    if "mask" in name and values.dim() > 1 and re.search("causal|attention|attn", name):
        return torch.full_like(values, -1e4).triu(1)
    if found := re.search(r"(?:^|_)(cos|sin)(?:_|$)", name):
        return (values * torch.pi).cos() if found[1] == "cos" else (values * torch.pi).sin()
    if re.search(r"(^|_)(var|variance|rstd|std)$", name):
        return values.abs() + 0.1
    if name == "attn_weights":
        return values.softmax(-1)
    if name in ("A", "A_log", "A_cumsum", "g"):
        return -values.abs()
    return (
        values / values.size(-1) ** 0.5 if values.dim() > 1 and re.search("weight|_proj$", name) else values
    )


def kernel_of(run: Callable[..., Any], passes_outputs: bool = False) -> Callable[[Data], Any]:
    """A function from `data` to a tuple of outputs, which `run` either returns or is given to fill."""

    def kernel(data: Data) -> Any:
        inputs = data["inputs"].values()
        if passes_outputs:
            device = next((item.device for item in inputs if isinstance(item, Tensor)), None)
            outputs = tuple(
                torch.empty(_sizes(it, data["axes"]), dtype=getattr(torch, it["dtype"]), device=device)
                for it in _DEFINITION["outputs"].values()
            )
            run(*inputs, *outputs)
            return outputs
        if isinstance(result := run(*inputs), dict):
            return tuple(result.get(name) for name in _DEFINITION["outputs"])
        return tuple(result) if isinstance(result, list | tuple) else (result,)

    return kernel


def ref_kernel(data: Data) -> tuple[Any, ...]:
    results = zip(kernel_of(problem.run)(data), _DEFINITION["outputs"].values(), strict=True)
    return tuple(
        it.to(getattr(torch, spec["dtype"])) if isinstance(it, Tensor) else it for it, spec in results
    )


class Complaint(str):
    """What is wrong with a result, if anything, with its largest absolute and relative error."""

    errors: tuple[float, float] | None = None


def check_implementation(data: Data, result: Any) -> Complaint:
    names, expected = [*_DEFINITION["outputs"]], ref_kernel(data)
    if not isinstance(result, tuple) or len(result) != len(names):
        return Complaint(f"it must give {len(names)} outputs: {', '.join(names)}")
    problems, errors = [], []
    for name, got, wanted in zip(names, result, expected, strict=True):
        if not isinstance(wanted, Tensor) and isinstance(got, bool | int | float):
            got, wanted = torch.tensor(got, dtype=torch.float64), torch.tensor(wanted, dtype=torch.float64)
        for form in ("shape", "dtype", "device"):
            if (its := getattr(got, form, None)) != (right := getattr(wanted, form, "that of a number")):
                return Complaint(f"{name} has {form} {its}; expected {right}")
        problem, error = _compare(got, wanted, _WORKLOADS[data["workload"]].get("tolerance", {}))
        problems += [f"in {name}, {problem}"] if problem else []
        errors.append(error)
    complaint = Complaint("; ".join(problems))
    complaint.errors = max(it[0] for it in errors), max(it[1] for it in errors)
    return complaint


def _compare(got: Tensor, wanted: Tensor, tolerance: _Spec) -> tuple[str, tuple[float, float]]:
    if not wanted.numel():
        return "", (0.0, 0.0)
    if wanted.dtype == torch.float4_e2m1fn_x2:  # its bytes must be the same
        got, wanted = got.view(torch.uint8), wanted.view(torch.uint8)
    wide = torch.float32 if wanted.is_floating_point() and wanted.itemsize < 8 else torch.float64
    got, wanted = got.to(wide), wanted.to(wide)
    if tolerance.get("allow_negative_inf"):
        both = got.isneginf() & wanted.isneginf()
        got, wanted = got.masked_fill(both, 0), wanted.masked_fill(both, 0)
    error = (got - wanted).abs()
    worst = float(error.nan_to_num(0, 0).max()), float((error / (wanted.abs() + 1e-8)).nan_to_num(0, 0).max())
    atol, scaled = tolerance.get("max_atol", 0.01), tolerance.get("max_rtol", 0.01) * wanted.abs()
    if _IS_FLASHINFER:
        wrong, needed = (error > atol) & (error > scaled), 0.95 if _DEFINITION["op_type"] == "moe" else 1
    else:
        wrong, needed = error > atol + scaled, tolerance.get("required_matched_ratio", 0.99)
    count, cap = int(wrong.sum()), tolerance.get("max_error_cap")
    tally = f"{count:,} of {wrong.numel():,} elements are wrong, by up to {worst[0]:.3g}"
    problems = {
        "there is an infinity or a NaN": not error.isfinite().all(),
        "all is zero": not _IS_FLASHINFER and wanted.any() and not got.any(),
        f"{tally}; {100 * needed:g}% must be right": wrong.numel() - count < needed * wrong.numel(),
        f"an error of {worst[0]:.3g} is over the cap of {cap}": cap is not None and worst[0] > cap,
    }
    return next((text for text, holds in problems.items() if holds), ""), worst
