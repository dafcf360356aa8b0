"""Making a task of a definition and its workloads."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.fingerprint import bound_names, statements_of
from harness.formats.sol_execbench.blobs import checksum_of, find_blob
from harness.formats.sol_execbench.file_names import CODE_FILE, PROBLEM_FILE
from harness.formats.sol_execbench.models import Definition, Workload, WorkloadTolerance, WorkloadTrace, parse
from harness.model.task import ProblemFormat, Shape, Shapes, Task, Tolerance, shape_label

_LIMIT_BYTES = 16 << 20
# Raise it when problem.py makes other inputs or gives other verdicts. Earlier runs are then stale.
_RULES_VERSION = 3
_BASELINES = {
    "eager": "from problem import run\n",
    "compile": "import problem, torch\nrun = torch.compile(problem.run, dynamic=False)\n",
}


def read_problem(
    problem_format: ProblemFormat, file: Path, workloads_file: Path, root: Path, is_flashinfer: bool
) -> Task:
    """Read a definition and its workloads, whose paths start from `root`. Raises UsageError."""
    definition = _read_definition(file)
    workloads = _read_workloads(workloads_file, definition, is_flashinfer)
    shapes = tuple(_shapes(definition, workloads))
    by_label = dict(zip(map(shape_label, shapes), workloads, strict=True))
    named = {spec.path for it in workloads for spec in it.inputs.values() if spec.type == "safetensors"}
    blobs = {path: find_blob(path, root) for path in sorted(filter(None, named))}
    problem = {
        "definition": definition.model_dump(exclude={"reference"}),
        "workloads": {label: workload.model_dump(exclude_none=True) for label, workload in by_label.items()},
        "tolerances": {
            label: (workload.tolerance or WorkloadTolerance()).model_dump()
            for label, workload in by_label.items()
        },
        "blobs": {path: str(blob) for path, blob in blobs.items()},
        "blob_checksums": {path: checksum_of(blob) for path, blob in blobs.items()},
        "is_flashinfer": is_flashinfer,
        "rules": _RULES_VERSION,
    }
    reference = files("harness.formats.sol_execbench").joinpath("staged_definition.py").read_bytes()
    return Task(
        name=printable(definition.name),
        format=problem_format,
        root=root,
        files={
            CODE_FILE: definition.reference.encode(),
            PROBLEM_FILE: json.dumps(problem).encode(),
            "reference.py": reference,
        },
        generator="generate_input",
        reference="ref_kernel",
        check="check_implementation",
        tolerance=Tolerance(),
        shapes=dict.fromkeys(("cuda", "cpu"), Shapes((), shapes)),
        description=definition.description or "",
        writable=("data",),  # some references write to their inputs
        templates={"python": definition.reference},
        baselines=_BASELINES,
    )


def _read_definition(file: Path) -> Definition:
    try:
        definition = parse(Definition, _read_text(file))
        _require_judgeable(definition)
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    return definition


def _read_workloads(file: Path, definition: Definition, is_flashinfer: bool) -> list[Workload]:
    text = _read_text(file)
    if text.lstrip().startswith("["):
        raise UsageError(
            f"{file} is a JSON array, and must have one workload a line, as `jq -c '.[]'` writes"
        )
    workloads = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        is_trace = is_flashinfer or '"workload"' in line
        try:
            workload = parse(WorkloadTrace, line).workload if is_trace else parse(Workload, line)
            _require_complete(workload, definition)
        except ValueError as error:
            raise UsageError(f"{file}, line {number}: {error}") from None
        workloads.append(workload)
    if not workloads:
        raise UsageError(f"{file} holds no workload")
    return workloads


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > _LIMIT_BYTES:
            raise UsageError(f"{file} is over the limit of {_LIMIT_BYTES >> 20} MB")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{file} is not in UTF-8; save it so") from None


def _require_judgeable(definition: Definition) -> None:
    """Raise ValueError for a definition whose parts disagree, or whose answers cannot be checked."""
    if "/" in definition.name or not 0 < len(definition.name.strip(". ")) <= 200:
        raise ValueError("its `name` must do for a folder: 1 to 200 characters, and no slash")
    if definition.op_type == "sampling":
        raise ValueError("a sampling problem cannot be judged, since its answers are random")
    for name, axis in definition.axes.items():
        lacks_value = axis.type == "const" and axis.value is None
        lacks_expression = axis.type == "expr" and not axis.expression
        if lacks_value or lacks_expression:
            raise ValueError(f"the axis {name} lacks its `value` or `expression`")
    for name, tensor in {**definition.inputs, **definition.outputs}.items():
        for size in tensor.shape or ():
            if not (size in definition.axes or size.isdecimal()):
                raise ValueError(f"the shape of {name} has {size}, which is not among the `axes`")
    statements = statements_of("its `reference`", definition.reference.encode())
    defined = {name for statement in statements for name in bound_names(statement)}
    for name in ("run", definition.custom_inputs_entrypoint or "run"):
        if name not in defined:
            raise ValueError(f"its `reference` does not define `{name}`")


def _require_complete(workload: Workload, definition: Definition) -> None:
    """Raise ValueError for a workload that lacks something which the definition's inputs are made from."""
    for name, axis in definition.axes.items():
        if axis.type == "var" and name not in workload.axes:
            raise ValueError(f"`axes` lacks {name}")
        if axis.type == "const" and workload.axes.get(name, axis.value) != axis.value:
            raise ValueError(f"`axes` changes {name}, which is a constant of the definition; make it a `var`")
    for name, spec in workload.inputs.items():
        if spec.type == "scalar" and spec.value is None:
            raise ValueError(f"the input {name} needs a `value`")
        if spec.type == "safetensors" and not (spec.path and spec.tensor_key):
            raise ValueError(f"the input {name} needs a `path` and a `tensor_key`")
        if spec.type == "custom" and not definition.custom_inputs_entrypoint:
            raise ValueError(f"the input {name} needs the definition's `custom_inputs_entrypoint`")


def _shapes(definition: Definition, workloads: Sequence[Workload]) -> Iterator[Shape]:
    """Yield each workload's axes, with its number where those do not tell it from the others."""
    names = [name for name, axis in definition.axes.items() if axis.type == "var"]
    shapes = [{name: workload.axes[name] for name in names} for workload in workloads]
    counts = Counter(map(shape_label, shapes))
    for number, shape in enumerate(shapes, 1):
        is_distinct = bool(shape) and counts[shape_label(shape)] == 1
        yield shape if is_distinct else {**shape, "workload": number}
