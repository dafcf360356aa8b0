"""The JSON of SOL-ExecBench and flashinfer-trace, as far as we read it. Other keys are passed over."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, ValidationError

_Model = TypeVar("_Model", bound=BaseModel)
_Dtype = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1",
    "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "bool",
]  # fmt: skip


class Axis(BaseModel):
    """A named size: constant, given by each workload, or computed from other axes."""

    type: Literal["const", "var", "expr"]
    value: NonNegativeInt | None = None
    expression: str | None = None


class TensorSpec(BaseModel):
    """The shape and the type of one input or output."""

    shape: list[str] | None  # None for a Python scalar
    dtype: _Dtype
    description: str | None = None  # which in SOL-ExecBench can decide an input's values


class Definition(BaseModel):
    """A problem's inputs and outputs, and the reference that computes the one from the other."""

    name: str
    op_type: str | None = None
    description: str | None = None
    axes: dict[str, Axis]
    inputs: dict[str, TensorSpec]
    outputs: Annotated[dict[str, TensorSpec], Field(min_length=1)]
    reference: str
    custom_inputs_entrypoint: str | None = None


class InputSpec(BaseModel):
    """Where one input of a workload comes from."""

    type: Literal["random", "scalar", "safetensors", "custom"]
    value: bool | int | float | None = None
    path: str | None = None
    tensor_key: str | None = None


class WorkloadTolerance(BaseModel):
    """How far a workload's outputs may lie from the reference's."""

    max_atol: NonNegativeFloat = 0.01
    max_rtol: NonNegativeFloat = 0.01
    required_matched_ratio: Annotated[float, Field(ge=0, le=1)] = 0.99
    max_error_cap: NonNegativeFloat | None = None
    allow_negative_inf: bool = False


class Workload(BaseModel):
    """One case of a definition: its sizes, and where its inputs come from."""

    uuid: str
    axes: dict[str, NonNegativeInt]
    inputs: dict[str, InputSpec]
    tolerance: WorkloadTolerance | None = None


class WorkloadTrace(BaseModel):
    """A line of flashinfer-trace's workloads."""

    workload: Workload


class Source(BaseModel):
    """One file of a solution."""

    path: str
    content: str | None = None  # if it is empty too, the file may lie beside the JSON


class CompileOptions(BaseModel):
    """The flags with which a solution in C++ or CUDA is built.

    These defaults fill in the keys that it leaves out. One with no `compile_options` gets no `cuda_cflags`.
    """

    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = ["-lcuda"]


class Spec(BaseModel):
    """How a solution is built and called."""

    entry_point: Annotated[str, Field(pattern=r"^.+::\w+$")]
    language: str | None = None  # only flashinfer-trace has it
    binding: str | None = None
    destination_passing_style: bool = True
    compile_options: CompileOptions | None = None


class SolutionFile(BaseModel):
    """An entry as JSON: its files, and how to call it."""

    name: Annotated[str, Field(min_length=1)]
    author: str = ""
    sources: list[Source]
    spec: Spec


def parse(model: type[_Model], text: str) -> _Model:
    """Parse JSON as this model. Raises ValueError, naming the first key at fault."""
    try:
        return model.model_validate_json(text)
    except ValidationError as invalid:
        error: Any = invalid.errors()[0]
        where = ".".join(map(str, error["loc"]))
        raise ValueError(f"`{where}`: {error['msg']}" if where else error["msg"]) from None
