"""Making a task of `tasks/NAME.yml`, and checking its keys against each other and against the code."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.common.errors import UsageError
from harness.formats.fingerprint import bound_names
from harness.formats.native.code import SHARED_FILES, shared_statements
from harness.formats.native.models import TaskFile
from harness.formats.numerals import with_numbers
from harness.formats.schema import missing_key, validate
from harness.formats.yamlfile import YamlFile
from harness.model.shape import as_list, multiple_of_problem
from harness.model.task import DEFAULT_LIMITS, ProblemFormat, Shape, Shapes, Task, Tolerance

# The keys that name a function, and the file that should define it.
_FUNCTIONS = {"generator": "task.py", "reference": "reference.py", "check": "reference.py"}


def read_task(path: Path, problem_format: ProblemFormat) -> Task:
    """Read a task file, with the shared code that lies a folder above it. Raises UsageError."""
    file = YamlFile(path)
    given = validate(TaskFile, file.load(), file)
    if given.strict and given.full_range is None:
        raise file.error("strict", "makes the full-range check binding, so add `full_range`")
    task = _task_of(given, path, problem_format)
    _require_multiples(task, file)
    _require_functions(task)
    for statement in shared_statements(task):
        if isinstance(statement, ast.FunctionDef) and statement.name == task.generator:
            _require_callable_with_shapes(task, statement)
    return task


def _task_of(given: TaskFile, path: Path, problem_format: ProblemFormat) -> Task:
    root = path.parent.parent
    files = {name: _read_code(root / name) for name in SHARED_FILES}
    written_shapes = {}
    shapes = {}
    hidden_tests = {}
    for kind, section in (("cuda", given), ("cpu", given.cpu or given)):
        written_shapes[kind] = Shapes(tuple(section.tests), tuple(section.benchmarks))
        shapes[kind] = with_numbers(written_shapes[kind], files.values())
        if section.hidden_tests:
            # The public tests go with them, to show which keys take words.
            with_public = Shapes(tuple(section.hidden_tests), tuple(section.tests))
            hidden_tests[kind] = with_numbers(with_public, files.values()).tests
    aliases = {"input_t": given.input_t, "output_t": given.output_t}
    limits = dict(given.limits) if given.limits else DEFAULT_LIMITS
    return Task(
        name=path.stem,
        format=problem_format,
        root=root,
        files=files,
        description=given.description,
        default=given.default,
        generator=given.generator,
        reference=given.reference,
        check=given.check or None,
        updates=tuple(given.updates),
        tolerance_for={output: own.as_tolerance() for output, own in given.tolerance_for.items()},
        wider_dtype=given.wider_dtype,
        work=given.work or None,
        writable=tuple(given.writable),
        scales=tuple(given.scales),
        aliases={alias: name for alias, name in aliases.items() if name},
        tolerance=given.tolerance.as_tolerance() if given.tolerance else Tolerance(),
        full_range=given.full_range.as_tolerance() if given.full_range else None,
        strict=given.strict,
        run_limit_s=limits["run_s"],
        build_limit_s=limits["build_s"],
        memory_limit_gb=limits["memory_gb"],
        shapes=shapes,
        written_shapes=written_shapes,
        multiple_of=given.multiple_of,
        input_names=tuple(given.input_names),
        ranking_by=given.ranking_by,
        deadline=given.deadline,
        hidden_tests=hidden_tests,
    )


def _read_code(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path.name}: {error.strerror}") from None


def _every_shape(task: Task) -> Iterator[tuple[str, Shape]]:
    """Yield each shape with its place in the task file, such as `cpu.tests[2]`."""
    for kind, prefix in (("cuda", ""), ("cpu", "cpu.")):
        lists: Mapping[str, tuple[Shape, ...]] = {
            "tests": task.shapes[kind].tests,
            "benchmarks": task.shapes[kind].benchmarks,
            "hidden_tests": task.hidden_tests.get(kind, ()),
        }
        for key, shapes in lists.items():
            for index, shape in enumerate(shapes):
                yield f"{prefix}{key}[{index}]", shape


def _require_multiples(task: Task, file: YamlFile) -> None:
    """Refuse a shape that lacks a size which `multiple_of` names, or whose size is no such multiple."""
    for where, shape in _every_shape(task):
        for key in task.multiple_of:
            if key not in shape:
                raise file.error(where, missing_key(key))
            for size in as_list(shape[key]):
                problem = multiple_of_problem(key, size, task.multiple_of)
                if problem:
                    raise UsageError(f"{key}={size} in {file.name}, {where}, {problem}")


def _require_functions(task: Task) -> None:
    """Refuse a task that names a function which its code does not define."""
    defined = {name for statement in shared_statements(task) for name in bound_names(statement)}
    if "*" in defined:  # an `import *` may bring any name
        return
    for key, file in _FUNCTIONS.items():
        name = getattr(task, key)
        if name and name not in defined:
            fix = "add that function, or name another"
            raise UsageError(f"tasks/{task.name}.yml, {key}: {file} does not define `{name}`; {fix}")


def _require_callable_with_shapes(task: Task, generator: ast.FunctionDef) -> None:
    """Refuse a shape that the generator could not be called with, without importing it."""
    arguments = generator.args
    if generator.decorator_list or arguments.kwarg:
        return
    file = f"tasks/{task.name}.yml"
    function = f"`{task.generator}` in task.py"
    takes = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    needs = takes[: len(arguments.args) - len(arguments.defaults)]

    from_judge = ["seed", "device"]
    if task.full_range:
        from_judge.append("full_range")
    for name in from_judge:
        if name not in takes:
            raise UsageError(f"{file}, generator: {function} must take `{name}`; add it")

    for where, shape in _every_shape(task):
        unknown = [name for name in shape if name not in takes]
        if unknown:
            problem = f"takes no `{unknown[0]}`; it takes {', '.join(takes)}"
            raise UsageError(f"{file}, {where}: {function} {problem}")
        lacking = [name for name in needs if name not in (*shape, "seed", "device")]
        if lacking:
            raise UsageError(f"{file}, {where}: {function} needs `{lacking[0]}`; add it to the shape")
