"""A competition: a folder with task.py, reference.py, tasks/ and submissions/."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.competition.fingerprint import fingerprint
from harness.competition.task import Task
from harness.competition.taskfile import read_task
from harness.errors import UsageError

_PACKAGE = Path(__file__).resolve().parent.parent
_PARTS = ("task.py", "reference.py", "tasks", "starters", "submissions")


@dataclass(frozen=True)
class Competition:
    root: Path
    tasks: Mapping[str, Task]
    fingerprints: Mapping[tuple[str, str], str]  # by task and kind of device

    @classmethod
    def read(cls, root: Path) -> "Competition":
        tasks = {path.stem: read_task(path) for path in _task_files(root)}
        if not tasks:
            raise UsageError(f"{root / 'tasks'} holds no task file; `kernelrank init DIR` makes some")
        prints = {(t.name, kind): fingerprint(t, kind) for t in tasks.values() for kind in t.shapes}
        return cls(root, tasks, prints)

    @property
    def default_task(self) -> Task:
        return max(self.tasks.values(), key=lambda task: task.default)

    def task(self, name: str) -> Task:
        if name not in self.tasks:
            raise UsageError(f"there is no task {name!r}; the tasks are {', '.join(self.tasks)}")
        return self.tasks[name]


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
