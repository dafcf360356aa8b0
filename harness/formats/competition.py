"""Reading a competition: a folder with task.py, reference.py and tasks/, or problems from elsewhere."""

import dataclasses
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.definitions import DefinitionFormat
from harness.formats.fingerprint import fingerprints
from harness.formats.gpumode import GpuModeFormat, read_problem_set
from harness.formats.kernelbench import KernelBenchFormat, problem_files, read_problems
from harness.formats.native import NativeFormat, work_fingerprint
from harness.model.competition import Competition
from harness.model.task import ProblemFormat, Task
from harness.model.task_version import TaskVersion, TaskVersions

# The formats that `--task PATH` tries, in turn.
FORMATS: Sequence[ProblemFormat] = (GpuModeFormat(), KernelBenchFormat(), DefinitionFormat())
PACKAGE = Path(__file__).resolve().parent.parent
_PARTS = ("task.py", "reference.py", "tasks", "starters", "submissions")


def read_competition(root: Path) -> Competition:
    """Read the tasks of a competition's own folder."""
    if not (tasks := [*map(NativeFormat().load, _task_files(root))]):
        raise UsageError(f"{root / 'tasks'} holds no task file; `kernelrank init DIR` makes some")
    return Competition(
        root, {task.name: task for task in tasks}, {task.name: _terms_of(task) for task in tasks}
    )


def _terms_of(task: Task) -> TaskVersion:
    return TaskVersion(fingerprints(task), task.deadline, work_fingerprint(task), task.accepts_wider_dtype)


def choose(
    home: Path, task: str | None, problem_set: Path | None, known: TaskVersions
) -> tuple[Competition, str | None]:
    """Find what `--task` and `--competition` mean in this folder: the competition, and the task's name.

    `known` is what the store remembers of external problems.
    """
    own = read_competition(home if is_competition(home) else bundled_root())
    refused: dict[str, str] = {}
    if problem_set is not None:
        read = read_problems if problem_files(problem_set) else read_problem_set
        problems, refused = read(problem_set.absolute())
        if not problems:
            raise UsageError(f"no problem of {problem_set} can be judged: {next(iter(refused.values()))}")
    elif task is not None and task not in own.tasks and (problem := _problem_at(task)):
        problems, task = [problem], problem.name
    else:
        return _with_known(own, known), task
    tasks, terms, renamed = {}, dict(own.task_versions), {}
    for problem in problems:
        theirs = dataclasses.replace(_terms_of(problem), origin=printable(problem.root.resolve().parent.name))
        name = _board_name(problem.name, theirs, own, known)
        tasks[name], terms[name] = dataclasses.replace(problem, name=name), theirs
        if name != problem.name:
            renamed[problem.name] = name
    chosen = Competition(home, tasks, terms, refused, True, renamed)
    return chosen if problem_set else _with_known(chosen, known), task and chosen.task(task).name


def _board_name(name: str, terms: TaskVersion, own: Competition, known: TaskVersions) -> str:
    """A problem's name, lengthened if another has it: under one name, each would make the other's runs stale.

    A problem that is known is the same one if it has only been edited, or only been moved.
    """
    usual, longer = f"{name}.gpumode" if name in own.tasks else name, f"{name}.{terms.origin}"
    first = known.get(usual, terms)
    is_first = first.origin in ("", terms.origin) or first.fingerprints == terms.fingerprints
    return usual if is_first and longer not in known else longer


def _with_known(competition: Competition, known: TaskVersions) -> Competition:
    """Add what the store remembers of external problems, for a command with no competition file.

    A problem's folder states no deadline, so naming it must not lift one. And the entries of a problem that
    was not named must be left out, not taken for another task's.
    """
    kept = {
        name: dataclasses.replace(terms, deadline=known[name].deadline)
        for name, terms in competition.external_task_versions.items()
        if name in known
    }
    absent = {
        name: f"{name}: it is a problem from elsewhere, so give its path with --task, or use --competition"
        for name in known.keys() - competition.task_versions.keys()
    }
    return dataclasses.replace(
        competition, task_versions={**competition.task_versions, **kept}, refused=absent
    )


def _problem_at(text: str) -> Task | None:
    path = Path(os.path.abspath(os.path.expanduser(text)))
    task = next(filter(None, (kind.load(path) for kind in FORMATS)), None)
    if task is None and "/" in text:
        raise UsageError(
            f"--task {text}: that is no folder with a task.yml or a definition.json, and no problem's file"
        )
    return task


def is_competition(folder: Path) -> bool:
    return (folder / "task.py").is_file() and (folder / "reference.py").is_file() and any(_task_files(folder))


def bundled_root() -> Path:
    """The competition that ships with kernelrank: inside the wheel, or around a source checkout."""
    return PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


def copy_bundled(folder: Path) -> None:
    """Copy the bundled competition into a folder, overwriting nothing."""
    if taken := [part for part in _PARTS if (folder / part).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        source = bundled_root() / part
        if source.is_dir():
            shutil.copytree(source, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(source, folder / part)
    if not (folder / ".gitignore").exists():  # both are made from results/, and would conflict in a merge
        (folder / ".gitignore").write_text("leaderboard.csv\nreport.html\n__pycache__/\n")


def _task_files(root: Path) -> list[Path]:
    files = (path for path in (root / "tasks").glob("*") if not path.name.startswith("."))
    return sorted(path for path in files if path.suffix in (".yml", ".yaml"))
