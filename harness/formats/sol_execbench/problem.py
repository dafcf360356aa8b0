"""A problem of SOL-ExecBench or flashinfer-trace at work: its inputs, its calls and its check."""

import importlib
import math
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from harness.formats.sol_execbench import top_k
from harness.formats.sol_execbench.comparison import compare_as_flashinfer, compare_as_sol_execbench
from harness.formats.sol_execbench.draws import draw_by_name, draw_by_type
from harness.model.cause import Cause
from harness.model.complaint import Complaint, Errors
from harness.model.task import shape_label

# The `inputs` by name, the `outputs` to fill, and the label of the `workload`.
Data = dict[str, Any]
_Spec = Mapping[str, Any]
# flashinfer-bench leaves outputs unset. This byte makes a NaN or a huge number of every type.
_UNSET_BYTE = 0x7F
# A solution to these may return only the first of their two outputs.
_SECOND_IS_OPTIONAL = (
    "dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps1",
    "dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps64",
)


class Problem:
    """A definition with its workloads, as definition.py describes them, and the module of its reference."""

    def __init__(self, description: Mapping[str, Any], code: ModuleType) -> None:
        self._definition = description["definition"]
        self._workloads = description["workloads"]
        self._tolerances = description["tolerances"]
        self._blobs = description["blobs"]
        self._code = code
        self.is_flashinfer: bool = description["is_flashinfer"]
        self._is_top_k = self.is_flashinfer and self._definition["name"].startswith("dsa_topk_indexer")

    def generate_input(self, seed: int, device: torch.device | str, **shape: int) -> Data:
        label = shape_label(shape)
        if label not in self._workloads:  # a --shape follows the first workload's rules
            label = next(iter(self._workloads))
        # Its own generator may read axes that the definition does not declare.
        own_axes = self._workloads[label]["axes"]
        undeclared = {name: own_axes[name] for name in own_axes.keys() - self._definition["axes"].keys()}
        axes = undeclared | self._all_axes(shape)
        torch.manual_seed(seed)
        inputs = self._inputs(self._workloads[label]["inputs"], axes, torch.device(device))
        outputs = tuple(self._blank(spec, axes, device) for spec in self._definition["outputs"].values())
        return {"inputs": inputs, "outputs": outputs, "workload": label}

    def kernel_of(self, run: Callable[..., Any], passes_outputs: bool = False) -> Callable[[Data], Any]:
        """A function from `data` to a tuple of outputs, which `run` either returns or is given to fill."""
        names = list(self._definition["outputs"])
        if self.is_flashinfer:  # SOL-ExecBench leaves gradients on, and some of its problems need them
            run = _without_gradients(run)

        def kernel(data: Data) -> Any:
            if passes_outputs:
                run(*data["inputs"].values(), *data["outputs"])
                return data["outputs"]
            result = run(*data["inputs"].values())
            if isinstance(result, dict):
                return tuple(result.get(name) for name in names)
            return tuple(result) if isinstance(result, list | tuple) else (result,)

        return kernel

    def ref_kernel(self, data: Data) -> Any:
        return self.kernel_of(self._code.run)(data)

    def check_implementation(self, data: Data, result: Any) -> Complaint:
        names = list(self._definition["outputs"])
        counts = {len(names)}
        if self.is_flashinfer and self._definition["name"] in _SECOND_IS_OPTIONAL:
            counts.add(1)
        if not isinstance(result, tuple) or len(result) not in counts:
            return Complaint(f"it must give {len(names)} outputs: {', '.join(names)}", Cause.STRUCTURE)
        expected = self.ref_kernel(data)
        found = []
        for name, got, wanted, blank in zip(names, result, expected, data["outputs"], strict=False):
            complaint = self._check_output(name, _like(got, blank), _like(wanted, blank), blank.dtype, data)
            if complaint.errors is None:
                return complaint
            found.append(complaint)
        combine = _each_largest if self.is_flashinfer else max
        return Complaint(
            text="; ".join(complaint.text for complaint in found if complaint),
            cause=next((complaint.cause for complaint in found if complaint), None),
            errors=combine([complaint.errors for complaint in found if complaint.errors]),
            combine=combine,
        )

    def _check_output(self, name: str, got: Any, wanted: Any, declared: torch.dtype, data: Data) -> Complaint:
        if not isinstance(got, Tensor):
            return Complaint(f"{name} is a {type(got).__name__}, and no tensor", Cause.STRUCTURE)
        if got.shape != wanted.shape:
            return Complaint(f"{name} has shape {got.shape}; expected {wanted.shape}", Cause.SHAPE)
        # Some references return another type than their definition declares. Either is right.
        if got.dtype not in (declared, wanted.dtype):
            return Complaint(f"{name} has dtype {got.dtype}; expected {declared}", Cause.DTYPE)
        wanted = wanted.to(got.dtype)
        if self._is_top_k:
            return top_k.compare_top_k(got, wanted, data["inputs"]).about(name)
        if not self.is_flashinfer:
            return compare_as_sol_execbench(got, wanted, self._tolerances[data["workload"]]).about(name)
        is_moe = self._definition["op_type"] == "moe" or "moe_fp8_block_scale" in self._definition["name"]
        return compare_as_flashinfer(got, wanted, 0.95 if is_moe else 1).about(name)

    def _all_axes(self, given: Mapping[str, int]) -> dict[str, int]:
        sizes = {}
        waiting = {}
        for name, axis in self._definition["axes"].items():
            if axis["type"] == "expr":
                waiting[name] = compile(axis["expression"], name, "eval")
            else:
                sizes[name] = given.get(name, axis["value"])
        while waiting:
            ready = [name for name, code in waiting.items() if set(code.co_names) <= sizes.keys()]
            # With none ready, evaluating the first raises the error that names what it lacks.
            name = ready[0] if ready else next(iter(waiting))
            size = eval(waiting.pop(name), {"__builtins__": {}}, sizes)
            if size != int(size):
                raise ValueError(f"the axis {name} comes to {size:g}, which is no whole number")
            sizes[name] = int(size)
        return sizes

    def _inputs(self, sources: _Spec, axes: dict[str, int], device: torch.device) -> dict[str, Any]:
        given = {name: source["value"] for name, source in sources.items() if source["type"] == "scalar"}
        if any(source["type"] == "custom" for source in sources.values()):
            make = getattr(self._code, self._definition["custom_inputs_entrypoint"])
            given |= make(axes | given, device)
        inputs = {}
        for name, spec in self._definition["inputs"].items():
            source = sources.get(name, {})
            if source.get("type") == "safetensors":
                value = self._load(name, source, _sizes(spec, axes), _dtype(spec))
            elif name in given:
                value = given[name]
            elif source.get("type") == "custom":
                raise ValueError(f"`{self._definition['custom_inputs_entrypoint']}` does not give {name}")
            else:
                value = self._draw(name, spec, _sizes(spec, axes), device)
            inputs[name] = value.to(device) if isinstance(value, Tensor) else value
        return inputs

    def _load(self, name: str, source: _Spec, sizes: list[int], dtype: torch.dtype) -> Tensor:
        safe_open = importlib.import_module("safetensors").safe_open
        with safe_open(self._blobs[source["path"]], "pt") as file:
            tensor: Tensor = file.get_tensor(source["tensor_key"])
        if (list(tensor.shape), tensor.dtype) != (sizes, dtype):
            stored = f"{source['path']} has {name} as {tensor.dtype} {list(tensor.shape)}"
            raise ValueError(f"{stored}, and the definition as {dtype} {sizes}")
        return tensor

    def _draw(self, name: str, spec: _Spec, sizes: list[int], device: torch.device) -> Any:
        if spec["shape"] is None:
            return draw_by_type((), _dtype(spec), device).item()
        if self._is_top_k and name == top_k.CACHE:
            return top_k.draw_cache(sizes, device)
        if self.is_flashinfer:
            return draw_by_type(sizes, _dtype(spec), device)
        return draw_by_name(name, spec["description"] or "", sizes, _dtype(spec), device)

    def _blank(self, spec: _Spec, axes: Mapping[str, int], device: torch.device | str) -> Tensor:
        """An output to be filled. It is made with the inputs, and so outside the time of a call."""
        sizes = _sizes(spec, axes)
        dtype = _dtype(spec)
        byte = _UNSET_BYTE if self.is_flashinfer else 0
        if dtype == torch.bool:
            return torch.full(sizes, bool(byte), device=device)
        memory = torch.full([math.prod(sizes) * dtype.itemsize], byte, dtype=torch.uint8, device=device)
        return memory.view(dtype).view(sizes)


def _without_gradients(run: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with torch.no_grad():
            return run(*arguments)

    return call


def _sizes(spec: _Spec, axes: Mapping[str, int]) -> list[int]:
    return [axes[size] if size in axes else int(size) for size in spec["shape"] or ()]


def _dtype(spec: _Spec) -> torch.dtype:
    name = "float4_e2m1fn_x2" if spec["dtype"] == "float4_e2m1" else spec["dtype"]
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def _like(value: Any, blank: Tensor) -> Any:
    """Put an output on the device. A Python number becomes a tensor of the declared type."""
    if isinstance(value, bool | int | float):
        return torch.tensor(value, dtype=blank.dtype, device=blank.device)
    return value.to(blank.device) if isinstance(value, Tensor) else value


def _each_largest(errors: Iterable[Errors]) -> Errors:
    return tuple(map(max, zip(*errors, strict=True)))
