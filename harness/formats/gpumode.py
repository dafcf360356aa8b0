"""Problem folders and competition files in GPU MODE's format. docs/gpu-mode.md lists what is read of them."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path, PurePath
from typing import Any

from harness.common import clock
from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.fingerprint import canonical, statements_of
from harness.formats.yamlfile import SafeLoader, YamlFile, with_numbers
from harness.model.shape import as_list
from harness.model.task import CUSTOM_KERNEL, DEFAULT_LIMITS, Shape, Shapes, Task, Tolerance, shape_label

PROBLEM_FILE = "task.yml"
_SUBMISSION = "@SUBMISSION@"
_TIMEOUTS = ("test_timeout", "benchmark_timeout", "ranked_timeout")
_THEIR_TIMEOUT_S = 180.0
_IMPORTS_SUBMISSION = re.compile(rb"import submission\b|import_module\(.submission|submission\.py")
_FROM_SUBMISSION = re.compile(rb"^[ \t]*from submission import ([^#\n]+)", re.MULTILINE)


def problem_task(name: str, root: Path, files: Mapping[str, bytes], cases: Shapes) -> Task:
    """Make a task with the defaults of GPU MODE's problems. A case is a shape, and may have a `seed`."""
    shapes, seeds = _without_seeds(cases), dict[str, tuple[int, ...]]()
    for case, shape in zip(
        (*cases.tests, *cases.benchmarks), (*shapes.tests, *shapes.benchmarks), strict=True
    ):
        label, own = shape_label(shape), [seed for seed in as_list(case.get("seed")) if isinstance(seed, int)]
        if own:
            seeds[label] = tuple(dict.fromkeys([*seeds.get(label, ()), *own]))
    return Task(
        name=name,
        format=GpuModeFormat(),
        root=root,
        files=files,
        generator="generate_input",
        reference="ref_kernel",
        check="check_implementation",
        tolerance=Tolerance(),
        shapes={"cuda": shapes, "cpu": shapes},
        seeds=seeds,
        writable=("data",),
        run_limit_s=_THEIR_TIMEOUT_S,
    )


def _without_seeds(cases: Shapes) -> Shapes:
    def shapes(listed: Sequence[Shape]) -> tuple[Shape, ...]:
        return tuple({key: value for key, value in case.items() if key != "seed"} for case in listed)

    return Shapes(shapes(cases.tests), shapes(cases.benchmarks))


class GpuModeFormat:
    """The `ProblemFormat` of a folder with a task.yml."""

    # Their generators hand the seed to numpy, or add to it, so it stays well inside 32 bits.
    generator_module, seed_bits, entry_loader = "reference", 30, "custom_kernel"
    interface = CUSTOM_KERNEL

    def load(self, path: Path) -> Task | None:
        file = path if path.name == PROBLEM_FILE else path / PROBLEM_FILE
        return _ProblemFile(file).task(printable(file.parent.name)) if os.path.isfile(file) else None

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return task.files

    def fingerprinted_code(self, task: Task) -> object:
        """All of its files, since a problem shares them with no other."""
        return {
            name: canonical(statements_of(name, content)) if name.endswith(".py") else content.hex()
            for name, content in task.files.items()
        }

    def shown_code(self, task: Task) -> str:
        return task.files["reference.py"].decode(errors="replace")


def read_problem_set(path: Path) -> tuple[list[Task], dict[str, str]]:
    """Read a competition file: its problems, and the reason for each one that cannot be judged."""
    return _CompetitionFile(path).problems()


class _TheirFile(YamlFile):
    # As lenient as they are, since these files are to be taken as they stand.
    loader = SafeLoader
    examples = {  # noqa: RUF012
        "benchmarks": "[{size: 1024, seed: 1}]",
        "problems": "[{name: vectoradd, directory: problems/vectoradd}]",
        "name": "NAME",
        "source": "PATH",
        "directory": "PATH",
    }


class _ProblemFile(_TheirFile):
    def task(self, name: str) -> Task:
        top = self.mapping(self.load(), "the top level", optional=None)
        if str(top.get("lang") or "py").lower() != "py":
            raise self.error(
                "lang", f"`{top['lang']}` problems cannot be judged; entries must be Python (`py`)"
            )
        if top.get("multi_gpu"):
            raise self.error("multi_gpu", "such problems cannot be judged; an entry gets one GPU")
        self.mapping(top, "the top level", ["benchmarks"], None)
        files, templates = self.files(top), self.templates(top)
        self.require_custom_kernel(files.pop("eval.py", b""), templates)
        benchmarks = self.shapes(top, "benchmarks")
        seeded = Shapes(self.shapes(top, "tests") if top.get("tests") else benchmarks[-1:], benchmarks)
        cases = with_numbers(seeded, files.values())
        limit_s = max(self.number(top.get(key) or _THEIR_TIMEOUT_S, key) for key in _TIMEOUTS)
        task = problem_task(name, self.path.parent, files, cases)
        return dataclasses.replace(
            task,
            written_shapes=dict.fromkeys(task.shapes, _without_seeds(seeded)),
            description=self.text(top, "description"),
            updates=self.inputs(top, "updates"),
            tolerance_for=self.tolerances(top),
            ranking_by=self.ranking(top, "last"),
            writable=self.inputs(top, "writable") if "writable" in top else task.writable,
            run_limit_s=limit_s,
            build_limit_s=max(limit_s, DEFAULT_LIMITS["build_s"]),
            templates=templates,
        )

    def files(self, top: dict[str, Any]) -> dict[str, bytes]:
        folder, found = self.path.parent, {}
        for path in (
            folder.parent / "utils.py",
            *(folder / f"{n}.py" for n in ("utils", "task", "reference")),
        ):
            with suppress(OSError):
                found[path.name] = path.read_bytes()
        listed = self.listed(top["files"], "files", "`{name, source}`") if top.get("files") else []
        for at, item in enumerate(listed):
            where = f"files[{at}]"
            name, source = (
                str(self.mapping(item, where, ("name", "source"), None)[k]) for k in ("name", "source")
            )
            if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not PurePath(name).name:
                raise self.error(where, f"the name {name!r} must lie in the entry's own folder")
            if source != _SUBMISSION and (name != "eval.py" or (folder / source).is_file()):
                found[name] = self.read(source, where)
        if "reference.py" not in found:
            raise self.error("files", "there is no reference.py; put one beside this file")
        for name in (name for name in found if name.endswith(".py") and name != "eval.py"):
            try:
                statements_of(name, found[name])
            except UsageError as error:
                raise self.error("files", str(error)) from None
        return found

    def read(self, source: str, where: str) -> bytes:
        try:
            return (self.path.parent / source).read_bytes()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise self.error(
                where, f"cannot read {source}: {cause}; give its path from this folder"
            ) from None

    def templates(self, top: dict[str, Any]) -> dict[str, str]:
        named = top.get("templates") if isinstance(top.get("templates"), dict) else None
        found = {}
        for language, source in (named or {"python": "template.py"}).items():
            with suppress(UsageError):  # only `new` would miss it
                found[str(language).lower()] = self.read(str(source), "templates").decode(errors="replace")
        return found

    def require_custom_kernel(self, evaluator: bytes, templates: Mapping[str, str]) -> None:
        """Refuse a problem whose evaluator, or else whose template, wants another function."""
        wanted = b", ".join(_FROM_SUBMISSION.findall(evaluator)).decode(errors="replace").strip()
        clue = evaluator.decode(errors="replace") if _IMPORTS_SUBMISSION.search(evaluator) else ""
        if (clue := wanted or clue or "".join(templates.values())) and "custom_kernel" not in clue:
            other = f"`{wanted}`" if wanted else "another function"
            raise UsageError(f"{self.name}: it wants {other} of an entry; only `custom_kernel` can be judged")

    def shapes(self, top: dict[str, Any], key: str) -> tuple[Shape, ...]:
        """Read a list of cases."""
        shapes = []
        for at, item in enumerate(self.listed(top[key], key, "case, such as `- {size: 1024, seed: 1}`")):
            try:
                shape = json.loads(json.dumps(self.mapping(item, f"{key}[{at}]", optional=None)))
            except (TypeError, ValueError):
                raise self.error(f"{key}[{at}]", "values must be numbers, words, booleans or lists") from None
            shapes.append(shape)
        return tuple(shapes)


class _CompetitionFile(_TheirFile):
    def problems(self) -> tuple[list[Task], dict[str, str]]:
        top = self.mapping(self.load(), "the top level", ["problems"], None)
        usual = self.deadline(top.get("deadline"), "deadline")
        tasks, refused, names = [], {}, list[str]()
        for at, item in enumerate(self.listed(top["problems"], "problems", "`{name, directory}`")):
            where = f"problems[{at}]"
            name = self.task_name(
                self.mapping(item, where, ("name", "directory"), None)["name"], where, names
            )
            deadline = self.deadline(item.get("deadline"), f"{where}.deadline") or usual
            names.append(name)
            try:
                task = _ProblemFile(self.path.parent / str(item["directory"]) / PROBLEM_FILE).task(name)
                tasks.append(dataclasses.replace(task, deadline=deadline))
            except UsageError as error:
                refused[name] = str(error)
        return tasks, refused

    def task_name(self, value: Any, where: str, taken: Sequence[str]) -> str:
        name = printable(str(value))
        if name in taken or "/" in name or name.strip(". ") == "":
            raise self.error(where, f"the name {name!r} is taken, or cannot name a folder; choose another")
        return name

    def deadline(self, value: Any, where: str) -> datetime | None:
        if not value:
            return None
        text = (value.isoformat(" ") if isinstance(value, datetime) else str(value)).strip()
        for layout in ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"):
            with suppress(ValueError):
                return datetime.strptime(text.replace("T", " "), layout).replace(tzinfo=timezone.utc)
        with suppress(ValueError):
            return clock.read(text)
        raise self.error(where, f"{text!r} is not a time; write 2026-03-01 or 2026-03-01 18:00, in UTC")
