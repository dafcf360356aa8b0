"""Reading a competition: a folder with task.py, reference.py and tasks/, or problems from elsewhere."""

import dataclasses
import os
import shutil
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.fingerprint import fingerprints
from harness.formats.native import NativeFormat, work_fingerprint
from harness.model.competition import Competition
from harness.model.task import ProblemFormat, Task
from harness.model.task_version import TaskVersion, TaskVersions

PACKAGE = Path(__file__).resolve().parent.parent
_PARTS = ("task.py", "reference.py", "tasks", "starters", "submissions")
# The first two are made from results/, and would conflict in a merge. The guides' class list is private.
_IGNORED = ("leaderboard.csv", "report.html", "class.csv", "__pycache__/")


def read_competition(root: Path) -> Competition:
    """Read the tasks of a competition's own folder."""
    tasks = [NativeFormat().load(file) for file in _task_files(root)]
    if not tasks:
        raise UsageError(f"{root / 'tasks'} holds no task file; `kernelrank init DIR` makes some")
    versions = {task.name: version_of(task) for task in tasks}
    return Competition(root, {task.name: task for task in tasks}, versions)


def version_of(task: Task) -> TaskVersion:
    return TaskVersion(fingerprints(task), task.deadline, work_fingerprint(task), task.accepts_wider_dtype)


def choose(
    home: Path, task: str | None, problem_set: Path | None, known: TaskVersions
) -> tuple[Competition, str | None]:
    """Find what `--task` and `--competition` mean in this folder: the competition, and the task's name.

    `known` is what the store remembers of external problems.
    """
    own = read_competition(home if is_competition(home) else bundled_root())
    if problem_set is not None:
        problems, refused = _read_problem_set(problem_set)
        chosen = _external_competition(home, problems, refused, own, known)
        return chosen, task and chosen.task(task).name
    may_be_path = task is not None and task not in own.tasks
    problem = _problem_at(str(task)) if may_be_path else None
    if problem is None:
        return _with_known(own, known), task
    chosen = _external_competition(home, [problem], {}, own, known)
    return _with_known(chosen, known), chosen.task(problem.name).name


def with_problems(competition: Competition, problems: list[Task]) -> Competition:
    """The competition with further tasks, whose names no other has."""
    return dataclasses.replace(
        competition,
        tasks={**competition.tasks, **{problem.name: problem for problem in problems}},
        task_versions={**competition.task_versions, **{it.name: version_of(it) for it in problems}},
    )


def _external_competition(
    home: Path, problems: list[Task], refused: dict[str, str], own: Competition, known: TaskVersions
) -> Competition:
    """Make a competition of problems from elsewhere, whose runs are kept beside those of `own`."""
    tasks = {}
    versions = dict(own.task_versions)
    renamed = {}
    for problem in problems:
        origin = printable(problem.root.resolve().parent.name)
        version = dataclasses.replace(version_of(problem), origin=origin)
        name = _board_name(problem.name, version, own, known)
        tasks[name] = dataclasses.replace(problem, name=name)
        versions[name] = version
        if name != problem.name:
            renamed[problem.name] = name
    return Competition(home, tasks, versions, refused, external=True, renamed=renamed)


def _board_name(name: str, version: TaskVersion, own: Competition, known: TaskVersions) -> str:
    """A problem's name, lengthened if another has it: under one name, each would make the other's runs stale.

    A problem that is known is the same one if it has only been edited, or only been moved.
    """
    usual = f"{name}.gpumode" if name in own.tasks else name
    longer = f"{name}.{version.origin}"
    holder = known.get(usual, version)
    holds_usual_name = holder.origin in ("", version.origin) or holder.fingerprints == version.fingerprints
    return usual if holds_usual_name and longer not in known else longer


def _with_known(competition: Competition, known: TaskVersions) -> Competition:
    """Add what the store remembers of external problems, for a command with no competition file.

    A problem's folder states no deadline, so naming it must not lift one. And the entries of a problem that
    was not named must be left out, not taken for another task's.
    """
    kept = {
        name: dataclasses.replace(version, deadline=known[name].deadline)
        for name, version in competition.external_task_versions.items()
        if name in known
    }
    absent = {
        name: f"{name}: it is a problem from elsewhere, so give its path with --task, or use --competition"
        for name in known.keys() - competition.task_versions.keys()
    }
    return dataclasses.replace(
        competition, task_versions={**competition.task_versions, **kept}, refused=absent
    )


def _read_problem_set(path: Path) -> tuple[list[Task], dict[str, str]]:
    """Read what `--competition` names: its problems, and the reason for each that cannot be judged."""
    from harness.formats import gpumode, kernelbench  # late, since most commands read no other format

    is_kernelbench = bool(kernelbench.problem_files(path))
    if path.is_dir() and not is_kernelbench:
        raise UsageError(
            f"--competition {path}: it is no competition file, and holds no KernelBench problem. "
            "Give any other problem by its own path, with --task"
        )
    read = kernelbench.read_problems if is_kernelbench else gpumode.read_problem_set
    problems, refused = read(path.absolute())
    if not problems:
        raise UsageError(f"no problem of {path} can be judged: {next(iter(refused.values()))}")
    return problems, refused


def _external_formats() -> list[ProblemFormat]:
    """The formats that `--task PATH` tries, in turn."""
    from harness.formats import gpumode, kernelbench, sol_execbench  # late, as above

    return [gpumode.GpuModeFormat(), kernelbench.KernelBenchFormat(), sol_execbench.DefinitionFormat()]


def _problem_at(text: str) -> Task | None:
    """Read the problem at a path. Return None if there is none, and the text may be a task's name."""
    path = Path(os.path.abspath(os.path.expanduser(text)))
    for problem_format in _external_formats():
        task = problem_format.load(path)
        if task is not None:
            return task
    if "/" in text:
        raise UsageError(
            f"--task {text}: that is no folder with a task.yml or a definition.json, and no problem's file"
        )
    return None


def is_competition(folder: Path) -> bool:
    return (folder / "task.py").is_file() and (folder / "reference.py").is_file() and any(_task_files(folder))


def bundled_root() -> Path:
    """The competition that ships with kernelrank: inside the wheel, or around a source checkout."""
    return PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


def copy_bundled(folder: Path) -> None:
    """Copy the bundled competition into a folder, overwriting nothing."""
    taken = [part for part in _PARTS if (folder / part).exists()]
    if taken:
        raise UsageError(f"{folder} already has {', '.join(taken)}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        source = bundled_root() / part
        if source.is_dir():
            shutil.copytree(source, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(source, folder / part)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("".join(f"{name}\n" for name in _IGNORED))


def _task_files(root: Path) -> list[Path]:
    files = (path for path in (root / "tasks").glob("*") if not path.name.startswith("."))
    return sorted(path for path in files if path.suffix in (".yml", ".yaml"))
