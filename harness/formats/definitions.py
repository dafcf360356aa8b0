"""Problems of SOL-ExecBench and flashinfer-trace. docs/sol-execbench.md is the manual."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.fingerprint import bound_names, canonical, statements_of
from harness.model.task import Shape, Shapes, Task, Tolerance, shape_label

if TYPE_CHECKING:
    from harness.formats.trace_models import Definition, Workload

_CODE, _PROBLEM = "problem.py", "problem.json"
_LIMIT_BYTES = 16 << 20
_BASELINES = {
    "eager": "from problem import run\n",
    "compile": "import problem, torch\nrun = torch.compile(problem.run, dynamic=False)\n",
}


class DefinitionFormat:
    """The `ProblemFormat` of SOL-ExecBench's folders, and of flashinfer-trace's `definitions/NAME.json`."""

    generator_module, seed_bits, entry_loader = "reference", 63, "file::function"
    interface = (
        "Define a function `run`, which takes the values of `data['inputs']` in their order, and returns "
        "what the reference's `run` does."
    )

    def load(self, path: Path) -> Task | None:
        file = path if path.suffix == ".json" and not path.is_dir() else path / "definition.json"
        if not os.path.isfile(file):
            return None
        root = next((folder.parent for folder in file.parents if folder.name == "definitions"), None)
        if root is None or file.with_name("workload.jsonl").exists():
            return _task(file, file.with_name("workload.jsonl"), file.parent, is_flashinfer=False)
        workloads = root / "workloads" / file.relative_to(root / "definitions").with_suffix(".jsonl")
        return _task(file, workloads, root, is_flashinfer=True)

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return task.files

    def fingerprinted_code(self, task: Task) -> object:
        problem = problem_of(task)
        deciding = {key: problem["definition"][key] for key in problem["definition"].keys() - {"description"}}
        code = canonical(statements_of(_CODE, task.files[_CODE]))
        order = [*deciding["inputs"], *deciding["outputs"]]  # of the arguments; a fingerprint sorts keys
        return [code, deciding, order, problem["workloads"], problem["is_flashinfer"]]

    def shown_code(self, task: Task) -> str:
        return task.files[_CODE].decode()


def problem_of(task: Task) -> dict[str, Any]:
    """The `definition` of a task in this format, its `workloads` by shape, and whether it `is_flashinfer`."""
    return dict(json.loads(task.files[_PROBLEM]))


def _task(file: Path, workloads_file: Path, root: Path, is_flashinfer: bool) -> Task:
    from harness.formats import trace_models as models  # pydantic is slow to import

    where, workloads = str(file), []
    try:
        definition = models.parse(models.Definition, _text(file))
        _require_sound(definition)
        for number, line in enumerate(_text(workloads_file).splitlines(), 1):
            where = f"{workloads_file}, line {number}"
            if line.strip():
                is_trace = is_flashinfer or '"workload"' in line
                trace = models.parse(models.WorkloadTrace, line) if is_trace else None
                workloads.append(trace.workload if trace else models.parse(models.Workload, line))
                _require_fit(workloads[-1], definition)
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
    if not workloads:
        raise UsageError(f"{workloads_file} holds no workload")
    shapes = tuple(_shapes(definition, workloads))
    problem = {
        "definition": definition.model_dump(exclude={"reference"}),
        "workloads": {
            shape_label(shape): it.model_dump(exclude_none=True)
            for shape, it in zip(shapes, workloads, strict=True)
        },
        "is_flashinfer": is_flashinfer,
        "root": str(root),
    }
    reference = files("harness.formats").joinpath("staged_definition.py").read_bytes()
    return Task(
        name=printable(definition.name),
        format=DefinitionFormat(),
        root=root,
        files={
            _CODE: definition.reference.encode(),
            _PROBLEM: json.dumps(problem).encode(),
            "reference.py": reference,
        },
        generator="generate_input",
        reference="ref_kernel",
        check="check_implementation",
        tolerance=Tolerance(),
        shapes=dict.fromkeys(("cuda", "cpu"), Shapes((), shapes)),
        description=definition.description or "",
        writable=("data",),  # as some references do
        templates={"python": definition.reference},
        baselines=_BASELINES,
    )


def _text(file: Path) -> str:
    try:
        if file.stat().st_size > _LIMIT_BYTES:
            raise UsageError(f"{file} is over the limit of {_LIMIT_BYTES >> 20} MB")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{file} is not in UTF-8; save it so") from None


def _require_sound(definition: "Definition") -> None:
    if "/" in definition.name or not 0 < len(definition.name.strip(". ")) <= 200:
        raise ValueError("its `name` must do for a folder: 1 to 200 characters, and no slash")
    if definition.op_type == "sampling":
        raise ValueError("a sampling problem cannot be judged, since its answers are random")
    for name, axis in definition.axes.items():
        if (axis.type == "const" and axis.value is None) or (axis.type == "expr" and not axis.expression):
            raise ValueError(f"the axis {name} lacks its `value` or `expression`")
    for name, tensor in {**definition.inputs, **definition.outputs}.items():
        for size in tensor.shape or ():
            if not (size in definition.axes or size.isdecimal()):
                raise ValueError(f"the shape of {name} has {size}, which is not among the `axes`")
    statements = statements_of("its `reference`", definition.reference.encode())
    defined = {name for statement in statements for name in bound_names(statement)}
    for name in {"run", definition.custom_inputs_entrypoint or "run"} - defined:
        raise ValueError(f"its `reference` does not define `{name}`")


def _require_fit(workload: "Workload", definition: "Definition") -> None:
    for name, axis in definition.axes.items():
        if axis.type == "var" and name not in workload.axes:
            raise ValueError(f"`axes` lacks {name}")
    for name, spec in workload.inputs.items():
        needs = {
            "scalar": ("a `value`", spec.value is not None),
            "safetensors": ("a `path` and a `tensor_key`", spec.path and spec.tensor_key),
            "custom": ("the definition's `custom_inputs_entrypoint`", definition.custom_inputs_entrypoint),
        }
        if spec.type in needs and not needs[spec.type][1]:
            raise ValueError(f"the input {name} needs {needs[spec.type][0]}")


def _shapes(definition: "Definition", workloads: Sequence["Workload"]) -> Iterator[Shape]:
    """Each workload's axes, with its number where those do not tell it from the others."""
    names = [name for name, axis in definition.axes.items() if axis.type == "var"]
    shapes = [{name: workload.axes[name] for name in names} for workload in workloads]
    counts = Counter(map(shape_label, shapes))
    for number, shape in enumerate(shapes, 1):
        yield shape if shape and counts[shape_label(shape)] == 1 else {**shape, "workload": number}
