"""How KernelBench's problems are found, loaded, staged and fingerprinted."""

import ast
import hashlib
import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.fingerprint import bound_names, canonical, statements_of
from harness.model.task import Shapes, Task, Tolerance

# KernelBench's absolute and relative tolerance at each precision.
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 1e-2}
_DEFAULT_PRECISION = "fp32"
_TIMEOUT_S = 180.0
_PROBLEM = "problem.py"
_TEXT_LIMIT_BYTES = 256 << 10
_NEEDED = ("Model", "get_inputs", "get_init_inputs")
_NUMBERED = re.compile(r"(\d+)_.*\.py")
_LEVEL = re.compile(r"level(\d+)")
_BASELINES = {
    "eager": "from problem import Model as ModelNew\n",
    "compile": """import torch
from problem import Model

def ModelNew(*arguments):
    return torch.compile(Model(*arguments))
""",
}


class KernelBenchFormat:
    """The `ProblemFormat` of a file with a `Model`. Its path may end in a precision, as in `x.py:fp16`."""

    generator_module = "reference"
    seed_bits = 63
    entry_loader = "ModelNew"
    interface = (
        "Define a class `ModelNew`, with the constructor and the `forward` of `Model`. It is called as "
        "`ModelNew(*get_init_inputs())(*data)`, with no gradients. Weights are not copied to it: it must "
        "make its parameters in the same order as `Model` does."
    )

    def load(self, path: Path) -> Task | None:
        file, precision = _without_precision(path)
        if file.suffix != ".py" or not os.path.isfile(file):
            return None
        return _read_problem(file, precision)

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return task.files

    def fingerprinted_code(self, task: Task) -> object:
        return canonical(statements_of(_PROBLEM, task.files[_PROBLEM]))

    def shown_code(self, task: Task) -> str:
        return task.files[_PROBLEM].decode(errors="replace")


def problem_files(path: Path) -> list[Path]:
    """The problems in a folder such as `level1`, or in the levels that it holds."""
    folder, _ = _without_precision(path)
    levels = [level for level in folder.glob("level*") if _LEVEL.fullmatch(level.name)]
    found = (file for level in levels or [folder] for file in level.glob("*.py"))
    numbered = (file for file in found if _NUMBERED.fullmatch(file.name))
    return sorted(numbered, key=lambda file: (file.parent, int(file.name.partition("_")[0]), file))


def read_problems(path: Path) -> tuple[list[Task], dict[str, str]]:
    """Read a folder of problems. A faulty one is an error, since leaving it out would change every share."""
    _, precision = _without_precision(path)
    tasks = [_read_problem(file, precision) for file in problem_files(path)]
    if len({task.name for task in tasks}) < len(tasks):
        raise UsageError(f"two levels of {path} have a problem of the same name; give one level at a time")
    return tasks, {}


def place_of(task: Task) -> tuple[int | None, int]:
    """A problem's level, if its folder names one, and its number."""
    level = _LEVEL.fullmatch(task.root.name)
    number = int(task.name.partition("_")[0])
    return (int(level[1]) if level else None), number


def _without_precision(path: Path) -> tuple[Path, str]:
    """Split a path such as `x.py:fp16` into the real path and the precision."""
    name, _, precision = path.name.rpartition(":")
    names_precision = name and not os.path.exists(path) and os.path.exists(path.parent / name)
    if not names_precision:
        return path, _DEFAULT_PRECISION
    if precision not in TOLERANCES:
        raise UsageError(f"{path}: the precision must be one of {', '.join(TOLERANCES)}")
    return path.parent / name, precision


def _read_problem(file: Path, precision: str) -> Task:
    try:
        code = file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    return _problem_of(file, code, precision, str(file))


def problem_from_text(text: str, root: Path) -> Task:
    """A problem that has no file. It is named after its hash."""
    code = text.encode(errors="replace")
    if len(code) > _TEXT_LIMIT_BYTES:
        raise UsageError(f"`problem` is over the limit of {_TEXT_LIMIT_BYTES >> 10} KB")
    file = root / f"problem-{hashlib.sha256(code).hexdigest()[:12]}.py"
    return _problem_of(file, code, _DEFAULT_PRECISION, "`problem`")


def _problem_of(file: Path, code: bytes, precision: str, label: str) -> Task:
    statements = statements_of(label, code)
    defined = {name for statement in statements for name in bound_names(statement)}
    missing = [name for name in _NEEDED if name not in defined]
    if missing:
        raise UsageError(f"{label} is no KernelBench problem: it does not define {', '.join(missing)}")
    reference = files("harness.formats.kernelbench").joinpath("staged_model.py").read_text(encoding="utf-8")
    reference = reference.replace(f'PRECISION = "{_DEFAULT_PRECISION}"', f'PRECISION = "{precision}"')
    starter = f"{code.decode('utf-8-sig', errors='replace')}\n\n\nclass ModelNew(Model):\n    pass\n"
    return Task(
        name=printable(file.stem if precision == _DEFAULT_PRECISION else f"{file.stem}.{precision}"),
        format=KernelBenchFormat(),
        root=file.parent,
        files={_PROBLEM: code, "reference.py": reference.encode()},
        cast_files={"reference.py": reference.replace("CASTS_ALL = False", "CASTS_ALL = True").encode()},
        generator="generate_input",
        reference="ref_kernel",
        tolerance=Tolerance(rtol=TOLERANCES[precision], atol=TOLERANCES[precision]),
        shapes=dict.fromkeys(("cuda", "cpu"), Shapes((), ({"precision": precision},))),
        description=_model_docstring(statements),
        run_limit_s=_TIMEOUT_S,
        templates={"python": starter},
        baselines=_BASELINES,
        strong_check=True,
        fp64_reference="fp64_kernel",
        prepare="draw_weights",
        weight_bytes="weight_bytes",
    )


def _model_docstring(statements: list[ast.stmt]) -> str:
    for statement in statements:
        if isinstance(statement, ast.ClassDef) and statement.name == "Model":
            return ast.get_docstring(statement) or ""
    return ""
