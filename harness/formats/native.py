"""Our own format: `tasks/NAME.yml`, which names functions of the shared task.py and reference.py."""

import ast
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.common import clock
from harness.common.errors import UsageError
from harness.formats.fingerprint import bound_names, canonical, digest, reachable, statements_of
from harness.formats.yamlfile import YamlFile, with_numbers
from harness.model.shape import as_list, broken_promise
from harness.model.task import CUSTOM_KERNEL, DEFAULT_LIMITS, Shape, Shapes, Task

_REQUIRED = ("generator", "tests", "benchmarks")
_ALIASES = ("input_t", "output_t")
_OPTIONAL = (
    *("description", "default", "work", "input_names", "writable", "scales", *_ALIASES),
    *("full_range", "strict", "limits", "multiple_of", "cpu", "ranking_by", "deadline"),
    *("reference", "tolerance", "tolerance_for", "check", "updates", "wider_dtype", "hidden_tests"),
)
_FUNCTIONS = {"generator": "task.py", "reference": "reference.py", "check": "reference.py"}
_DEADLINE = "2026-03-01T18:00:00+01:00"


class NativeFormat:
    """The `ProblemFormat` of a competition's own tasks."""

    generator_module, seed_bits, entry_loader = "task", 63, "custom_kernel"
    interface = CUSTOM_KERNEL

    def load(self, path: Path) -> Task:
        task = _TaskFile(path).task()
        statements = _statements(task)
        defined = {name for statement in statements for name in bound_names(statement)}
        for key, file in _FUNCTIONS.items():
            if (name := getattr(task, key)) and not {name, "*"} & defined:
                fix = "add that function, or name another"
                raise UsageError(f"tasks/{task.name}.yml, {key}: {file} does not define `{name}`; {fix}")
        for statement in statements:
            if isinstance(statement, ast.FunctionDef) and statement.name == task.generator:
                _check_signature(task, statement)
        return task

    def staged_files(self, task: Task) -> dict[str, bytes]:
        """The two shared files, with the names that entries import bound to this task's functions."""
        aliases = "".join(f"{alias} = {name}\n" for alias, name in task.aliases.items())
        tolerances = f"rtol={task.tolerance.rtol}, atol={task.tolerance.atol}"
        bindings = (
            f"from task import {task.generator} as generate_input\nfrom utils import make_match_reference\n"
        )
        bindings += f"ref_kernel = {task.reference}\n" if task.reference else ""
        bindings += (
            f"check_implementation = {task.check or f'make_match_reference(ref_kernel, {tolerances})'}\n"
        )
        added = {"task.py": aliases, "reference.py": bindings}
        return {name: task.files[name] + f"\n{text}".encode() for name, text in added.items()}

    def fingerprinted_code(self, task: Task) -> object:
        """Only what this task can reach, since others share the files."""
        code = canonical(reachable(_statements(task), {task.generator, task.reference, task.check or ""}))
        return [code, task.check] if task.check else code

    def shown_code(self, task: Task) -> str:
        shown = reachable(_statements(task), {task.reference, task.check or ""})
        # The two files are shown as one, so neither imports the other, nor a module twice.
        own = (it for it in shown if not (isinstance(it, ast.ImportFrom) and it.module == "task"))
        return "\n\n".join(dict.fromkeys(map(ast.unparse, own)))


def work_fingerprint(task: Task) -> str:
    """A hash of the function that states the task's work. It decides the physical floor, and no time."""
    return digest(canonical(reachable(_statements(task), {task.work}))) if task.work else ""


def _statements(task: Task) -> list[ast.stmt]:
    return [s for name in ("task.py", "reference.py") for s in statements_of(name, task.files[name])]


def _lists(task: Task, kind: str) -> dict[str, tuple[Shape, ...]]:
    """A task's lists of shapes for one kind of device, by their keys."""
    return vars(task.shapes[kind]) | {"hidden_tests": task.hidden_tests.get(kind, ())}


def _check_signature(task: Task, generator: ast.FunctionDef) -> None:
    """Refuse a shape that the generator could not be called with, without importing it."""
    arguments, function = generator.args, f"`{task.generator}` in task.py"
    if generator.decorator_list or arguments.kwarg:
        return
    takes = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    needs = takes[: len(arguments.args) - len(arguments.defaults)]
    for name in ("seed", "device", *(["full_range"] if task.full_range else [])):
        if name not in takes:
            raise UsageError(f"tasks/{task.name}.yml, generator: {function} must take `{name}`; add it")
    for prefix, kind in (("", "cuda"), ("cpu.", "cpu")):
        for key, listed in _lists(task, kind).items():
            for at, shape in enumerate(listed):
                where = f"tasks/{task.name}.yml, {prefix}{key}[{at}]"
                for name in shape.keys() - takes:
                    raise UsageError(f"{where}: {function} takes no `{name}`; it takes {', '.join(takes)}")
                for name in {*needs} - {*shape, "seed", "device"}:
                    raise UsageError(f"{where}: {function} needs `{name}`; add it to the shape")


class _TaskFile(YamlFile):
    examples = {  # noqa: RUF012
        "generator": "a function of task.py",
        "reference": "a function of reference.py",
        "tolerance": "{rtol: 0.001, atol: 0.001}",
        "tests": "[{m: 128, k: 256}]",
        "benchmarks": "[{m: 4096, k: 4096}]",
    }

    def task(self) -> Task:
        top = self.mapping(self.load(), "the top level", _REQUIRED, _OPTIONAL)
        if "check" not in top or top.get("updates"):
            self.mapping(top, "the top level", ("reference", "tolerance"), None)
        files = {name: self.code(name) for name in ("task.py", "reference.py")}
        limits = DEFAULT_LIMITS | self.numbers(top.get("limits", {}), "limits", DEFAULT_LIMITS)
        if not all(limits.values()):
            raise self.error("limits", "must be above zero")
        multiples = self.numbers(top.get("multiple_of", {}), "multiple_of", None)
        sections = {"cuda": (top, ""), "cpu": (top, "")}
        if "cpu" in top:
            on_cpu = self.mapping(top["cpu"], "cpu", ("tests", "benchmarks"), ("hidden_tests",))
            sections["cpu"] = on_cpu, "cpu."
        written = {kind: self.shapes(*section, multiples) for kind, section in sections.items()}
        shapes = {kind: with_numbers(own, files.values()) for kind, own in written.items()}
        hidden = {}
        for kind, (section, prefix) in sections.items():
            if "hidden_tests" in section:
                listed = self.shape_list(section, prefix, "hidden_tests", multiples)
                hidden[kind] = with_numbers(Shapes(listed, written[kind].tests), files.values()).tests
        if self.flag(top, "strict") and "full_range" not in top:
            raise self.error("strict", "makes the full-range check binding, so add `full_range`")
        task = Task(
            name=self.path.stem,
            format=NativeFormat(),
            root=self.path.parent.parent,
            files=files,
            description=self.text(top, "description"),
            default=self.flag(top, "default"),
            generator=self.identifier(top, "generator"),
            reference=self.identifier(top, "reference") if "reference" in top else "",
            check=self.identifier(top, "check") if "check" in top else None,
            updates=self.inputs(top, "updates"),
            tolerance_for=self.tolerances(top),
            wider_dtype=self.flag(top, "wider_dtype"),
            work=self.identifier(top, "work") if "work" in top else None,
            writable=self.inputs(top, "writable"),
            scales=self.inputs(top, "scales"),
            aliases={key: self.identifier(top, key) for key in _ALIASES if key in top},
            tolerance=self.tolerance(top.get("tolerance", {}), "tolerance"),
            full_range=self.tolerance(top["full_range"], "full_range") if "full_range" in top else None,
            strict=self.flag(top, "strict"),
            run_limit_s=limits["run_s"],
            build_limit_s=limits["build_s"],
            memory_limit_gb=limits["memory_gb"],
            shapes=shapes,
            written_shapes=written,
            multiple_of=multiples,
            input_names=self.names(top, "input_names"),
            ranking_by=self.ranking(top, "geom"),
            deadline=self.deadline(top.get("deadline")),
            hidden_tests=hidden,
        )
        for kind, (_, prefix) in sections.items():
            self.require_multiples(_lists(task, kind), prefix, multiples)
        return task

    def code(self, name: str) -> bytes:
        try:
            return (self.path.parent.parent / name).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None

    def deadline(self, value: Any) -> datetime | None:
        try:
            return clock.read(re.sub(r" (?=[-+Z])", "", str(value).replace("UTC", "Z"))) if value else None
        except ValueError:
            raise self.error(
                "deadline", f"{value} is not an instant with a zone; write it as {_DEADLINE}"
            ) from None

    def flag(self, top: dict[str, Any], key: str) -> bool:
        value = top.get(key, False)
        if not isinstance(value, bool):
            raise self.error(key, f"must be true or false, not {value!r}")
        return value

    def identifier(self, top: dict[str, Any], key: str) -> str:
        value = top[key]
        if not isinstance(value, str) or not value.isidentifier():
            raise self.error(key, f"must be a Python name, not {value!r}")
        return value

    def names(self, top: dict[str, Any], key: str) -> tuple[str, ...]:
        names = top.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.error(key, "must list names, as in [a, b, c]")
        return tuple(names)

    def shapes(self, section: dict[str, Any], prefix: str, multiples: dict[str, float]) -> Shapes:
        return Shapes(*(self.shape_list(section, prefix, key, multiples) for key in ("tests", "benchmarks")))

    def shape_list(
        self, section: dict[str, Any], prefix: str, key: str, multiples: dict[str, float]
    ) -> tuple[Shape, ...]:
        items = self.listed(section[key], prefix + key, "shape, such as `- {m: 128, k: 256}`")
        return tuple(self.shape(item, f"{prefix}{key}[{at}]", multiples) for at, item in enumerate(items))

    def shape(self, value: Any, where: str, multiples: dict[str, float]) -> Shape:
        shape = self.mapping(value, where, required=multiples, optional=None)
        for key, sizes in shape.items():
            if key in ("seed", "device", "full_range"):
                raise self.error(where, f"the judge sets `{key}`; remove it")
            for size in as_list(sizes):
                if not isinstance(size, int | float | str):
                    raise self.error(where, f"{key} must be a number, a word or a list of them")
        return shape

    def require_multiples(
        self, lists: dict[str, tuple[Shape, ...]], prefix: str, multiples: dict[str, float]
    ) -> None:
        for section, listed in lists.items():
            for at, shape in enumerate(listed):
                for key, size in [(name, it) for name in multiples for it in as_list(shape[name])]:
                    if rule := broken_promise(key, size, multiples):
                        raise UsageError(f"{key}={size} in {self.name}, {prefix}{section}[{at}], {rule}")
