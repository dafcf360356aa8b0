"""A competition: a folder with task.py, reference.py and tasks/, or some problems in GPU MODE's format."""

import dataclasses
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UsageError
from harness.formats.fingerprint import fingerprints
from harness.formats.gpumode import PROBLEM_FILE, read_problem, read_problem_set
from harness.formats.native import read_task
from harness.model.task import Task
from harness.model.terms import Terms, TermsByTask
from harness.text import printable, some

_PACKAGE = Path(__file__).resolve().parent.parent
_PARTS = ("task.py", "reference.py", "tasks", "starters", "submissions")
# For a problem of theirs that has the name of a task of ours. Under one name, each would make the other's
# runs stale.
SUFFIX = ".gpumode"


class Refused(UsageError):
    """A problem that is in the competition, and cannot be judged."""


@dataclass(frozen=True)
class Competition:
    root: Path
    tasks: Mapping[str, Task]
    terms: TermsByTask  # also of the tasks that share its results without being in it
    refused: Mapping[str, str] = field(default_factory=dict)  # why, by name

    @classmethod
    def read(cls, root: Path) -> "Competition":
        if not (tasks := [*map(read_task, _task_files(root))]):
            raise UsageError(f"{root / 'tasks'} holds no task file; `kernelrank init DIR` makes some")
        return cls.of(root, tasks)

    @classmethod
    def of(cls, root: Path, tasks: Sequence[Task]) -> "Competition":
        terms = {task.name: Terms(fingerprints(task), task.deadline) for task in tasks}
        return cls(root, {task.name: task for task in tasks}, terms)

    @property
    def default_task(self) -> Task:
        return max(self.tasks.values(), key=lambda task: task.default)

    @property
    def foreign_terms(self) -> TermsByTask:
        return {name: self.terms[name] for name, task in self.tasks.items() if task.foreign}

    @property
    def names(self) -> list[str]:
        """All that a folder or a `#!POPCORN` line may call a task."""
        return [
            *dict.fromkeys([*self.tasks, *(name.removesuffix(SUFFIX) for name in self.tasks), *self.refused])
        ]

    def task(self, name: str) -> Task:
        if found := self.tasks.get(name) or self.tasks.get(name + SUFFIX):
            return found
        if name in self.refused:
            raise Refused(self.refused[name])
        others = "A GPU MODE problem is given by its folder, or with --competition"
        raise UsageError(f"there is no task {name!r}; the tasks are {some([*self.tasks], 12)}. {others}")


def choose(home: Path, task: str | None, problem_set: Path | None) -> tuple[Competition, str | None]:
    """What `--task` and `--competition` mean in this folder, and the name of the task."""
    own = Competition.read(home if is_competition(home) else bundled_root())
    refused: dict[str, str] = {}
    if problem_set is not None:
        problems, refused = read_problem_set(problem_set.absolute())
        if not problems:
            raise UsageError(f"no problem of {problem_set} can be judged: {next(iter(refused.values()))}")
    elif task is not None and task not in own.tasks and (folder := _problem_folder(task)):
        problems = [read_problem(folder, task := printable(folder.name))]
    else:
        return own, task
    named = [dataclasses.replace(p, name=p.name + SUFFIX * (p.name in own.tasks)) for p in problems]
    theirs = Competition.of(home, named)
    chosen = dataclasses.replace(theirs, terms={**own.terms, **theirs.terms}, refused=refused)
    return chosen, task and chosen.task(task).name


def with_known(competition: Competition, known: TermsByTask) -> Competition:
    """Beside the problems that its results know of, when no competition file is given.

    A problem's folder states no deadline, and naming it must not lift one. Nor may the entries of a problem
    that was not named be taken for another task's.
    """
    kept = {
        name: dataclasses.replace(terms, deadline=known[name].deadline)
        for name, terms in competition.foreign_terms.items()
        if name in known
    }
    absent = {
        name: f"{name}: it is a GPU MODE problem, so give its folder with --task, or use --competition"
        for name in known.keys() - competition.terms.keys()
    }
    return dataclasses.replace(competition, terms={**competition.terms, **kept}, refused=absent)


def _problem_folder(text: str) -> Path | None:
    path = Path(os.path.abspath(os.path.expanduser(text)))
    folder = path.parent if path.name == PROBLEM_FILE else path
    if os.path.isfile(folder / PROBLEM_FILE):
        return folder
    if "/" in text:
        raise UsageError(f"--task {text}: that is no folder with a {PROBLEM_FILE}")
    return None


def is_competition(folder: Path) -> bool:
    return (folder / "task.py").is_file() and (folder / "reference.py").is_file() and any(_task_files(folder))


def bundled_root() -> Path:
    """The competition that ships with kernelrank: inside the wheel, or around a source checkout."""
    return _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def copy_bundled(folder: Path) -> None:
    if taken := [part for part in _PARTS if (folder / part).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        source = bundled_root() / part
        if source.is_dir():
            shutil.copytree(source, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(source, folder / part)


def _task_files(root: Path) -> list[Path]:
    files = (path for path in (root / "tasks").glob("*") if not path.name.startswith("."))
    return sorted(path for path in files if path.suffix in (".yml", ".yaml"))
