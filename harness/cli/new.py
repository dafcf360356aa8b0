"""`kernelrank new`"""

import re
from argparse import Namespace
from pathlib import Path

from harness.cli import values
from harness.cli.workspace import Workspace, short
from harness.common.errors import UsageError
from harness.formats.starters import starter, starters
from harness.submission.read import task_by_folder
from harness.views.terminal import plain

_NAME = re.compile(r"(?!__)\w[\w .+-]*")


def execute(workspace: Workspace, arguments: Namespace) -> int:
    file = _destination(workspace, arguments)
    by_folder = task_by_folder(file, workspace.competition)
    task = workspace.competition.task(
        arguments.task or by_folder or _usual_task(workspace, arguments.language)
    )
    if by_folder not in (None, task.name):
        raise UsageError(f"{arguments.name} lies in the folder of {by_folder}, not of {task.name}")
    _write(file, starter(task, arguments.language))

    if workspace.json:
        workspace.emit({"file": str(short(file)), "task": task.name, "language": arguments.language})
    else:
        watch = workspace.command("watch", "SUB", str(short(file)))
        text = f"Wrote {short(file)}, for {task.name}. To judge it at every save:\n  {watch}"
        workspace.console.print(plain(text), soft_wrap=True)
    return 0


def _destination(workspace: Workspace, arguments: Namespace) -> Path:
    """The file to write: a path to a .py as it stands, or `[task/][author/]name` under submissions/."""
    competition = workspace.competition
    text = arguments.name
    if "/" in text and text.endswith(".py"):
        if arguments.author:
            raise UsageError(f"--author chooses a folder, and {text} is a path; give one or the other")
        return values.path(text).absolute()
    *folders, name = (_checked(part, "the name") for part in text.removesuffix(".py").split("/"))
    task = arguments.task
    if folders and folders[0] in competition.names:
        task = folders.pop(0)
    authors = set(folders)
    if arguments.author:
        authors.add(_checked(arguments.author, "--author"))
    if len(authors) > 1:
        raise UsageError(
            f"{text} is not [task/][author/]name; for another folder, give a path that ends in .py"
        )
    folder = competition.task(task).name if task else _usual_task(workspace, arguments.language)
    return Path(workspace.home, "submissions", folder, *authors, f"{name}.py")


def _usual_task(workspace: Workspace, language: str) -> str:
    """The default task, unless only others have a starter in this language."""
    default = workspace.competition.default_task
    for task in (default, *workspace.competition.tasks.values()):
        if language in starters(task):
            return task.name
    return default.name


def _checked(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise UsageError(f"{what} {name!r} must begin with a letter or a digit, and have only those and _.+-")
    return name


def _write(file: Path, source: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as opened:
            opened.write(source)
    except OSError as error:
        problem = "it is there already; choose another name" if file.is_file() else error.strerror
        raise UsageError(f"cannot write {short(file)}: {problem}") from None
