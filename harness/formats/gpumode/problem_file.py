"""Making a task of a problem's task.yml, and of the files that it lists."""

import dataclasses
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from harness.common.errors import UsageError
from harness.formats.fingerprint import statements_of
from harness.formats.gpumode.defaults import task_with_defaults, without_seeds
from harness.formats.gpumode.models import ProblemFile, ProblemKind
from harness.formats.numerals import with_numbers
from harness.formats.schema import validate
from harness.formats.yamlfile import YamlFile
from harness.model.task import DEFAULT_LIMITS, ProblemFormat, Shapes, Task

_EVALUATOR = "eval.py"
# The `source` that stands for the entry's own file.
_SUBMISSION = "@SUBMISSION@"
_IMPORTS_SUBMISSION = re.compile(rb"import submission\b|import_module\(.submission|submission\.py")
_FROM_SUBMISSION = re.compile(rb"^[ \t]*from submission import ([^#\n]+)", re.MULTILINE)


def read_problem(path: Path, name: str, problem_format: ProblemFormat) -> Task:
    """Read a task.yml. Raises UsageError if it is faulty, or is for a problem that cannot be judged."""
    file = YamlFile(path)
    content = file.load(allow_repeated_keys=True)
    validate(ProblemKind, content, file)
    given = validate(ProblemFile, content, file)

    files = _read_files(given, file)
    evaluator = files.pop(_EVALUATOR, b"")
    _require_reference_and_valid_python(files, file)
    templates = _read_templates(given, file)
    _require_custom_kernel(evaluator, templates, file)

    tests = given.tests or given.benchmarks[-1:]
    written_cases = Shapes(tuple(tests), tuple(given.benchmarks))
    cases = with_numbers(written_cases, files.values())
    limit_s = max(given.test_timeout, given.benchmark_timeout, given.ranked_timeout)
    task = task_with_defaults(name, problem_format, path.parent, files, cases)
    return dataclasses.replace(
        task,
        written_shapes=dict.fromkeys(task.shapes, without_seeds(written_cases)),
        description=given.description,
        updates=tuple(given.updates),
        tolerance_for={output: own.as_tolerance() for output, own in given.tolerance_for.items()},
        ranking_by=given.ranking_by,
        writable=tuple(given.writable),
        run_limit_s=limit_s,
        build_limit_s=max(limit_s, DEFAULT_LIMITS["build_s"]),
        templates=templates,
    )


def _read_files(given: ProblemFile, file: YamlFile) -> dict[str, bytes]:
    """Read the files that problems usually have, and then the listed ones, which may replace them."""
    folder = file.path.parent
    files = {}
    for path in (
        folder.parent / "utils.py",
        folder / "utils.py",
        folder / "task.py",
        folder / "reference.py",
    ):
        with suppress(OSError):
            files[path.name] = path.read_bytes()
    for index, listed in enumerate(given.files or ()):
        where = f"files[{index}]"
        name = PurePath(listed.name)
        if name.is_absolute() or ".." in name.parts or not name.name:
            raise file.error(where, f"the name {listed.name!r} must lie in the entry's own folder")
        if listed.source == _SUBMISSION:
            continue
        is_absent_evaluator = listed.name == _EVALUATOR and not (folder / listed.source).is_file()
        if not is_absent_evaluator:  # it is never run, so a problem can do without it
            files[listed.name] = _read(listed.source, where, file)
    return files


def _read(source: str, where: str, file: YamlFile) -> bytes:
    try:
        return (file.path.parent / source).read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise file.error(where, f"cannot read {source}: {cause}; give its path from this folder") from None


def _require_reference_and_valid_python(files: Mapping[str, bytes], file: YamlFile) -> None:
    if "reference.py" not in files:
        raise file.error("files", "there is no reference.py; put one beside this file")
    for name, content in files.items():
        if name.endswith(".py"):
            try:
                statements_of(name, content)
            except UsageError as error:
                raise file.error("files", str(error)) from None


def _read_templates(given: ProblemFile, file: YamlFile) -> dict[str, str]:
    """Read the problem's starters, by language."""
    names_some = isinstance(given.templates, dict) and given.templates
    sources = given.templates if names_some else {"python": "template.py"}
    templates = {}
    for language, source in sources.items():
        with suppress(UsageError):  # only `new` would miss it
            templates[str(language).lower()] = _read(str(source), "templates", file).decode(errors="replace")
    return templates


def _require_custom_kernel(evaluator: bytes, templates: Mapping[str, str], file: YamlFile) -> None:
    """Refuse a problem whose evaluator, or else whose template, wants another function."""
    imported = b", ".join(_FROM_SUBMISSION.findall(evaluator)).decode(errors="replace").strip()
    if imported:
        evidence = imported
    elif _IMPORTS_SUBMISSION.search(evaluator):
        evidence = evaluator.decode(errors="replace")
    else:
        evidence = "".join(templates.values())
    if evidence and "custom_kernel" not in evidence:
        other = f"`{imported}`" if imported else "another function"
        raise UsageError(f"{file.name}: it wants {other} of an entry; only `custom_kernel` can be judged")
