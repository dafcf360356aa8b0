"""`kernelrank new`"""

import re
import shlex
from argparse import Namespace
from pathlib import Path

from harness.cli import values
from harness.cli.workspace import Workspace, short
from harness.competition.starters import starter
from harness.errors import UsageError
from harness.submission.submission import task_by_folder
from harness.views.terminal import plain

_NAME = re.compile(r"(?!__)\w[\w .+-]*")


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    competition, name = workspace.competition, arguments.name
    file = values.path(name).absolute() if "/" in name else None
    by_folder = file and task_by_folder(file, competition)
    task = competition.task(arguments.task or by_folder or competition.default_task.name)
    if by_folder not in (None, task.name):
        raise UsageError(f"{name} lies in the folder of {by_folder}, not of {task.name}")
    if file is None:
        folders = [_checked(arguments.author, "--author")] if arguments.author else []
        file = Path(workspace.home, "submissions", task.name, *folders, _checked(name, "the name"))
    _write(file := file.with_name(f"{file.name.removesuffix('.py')}.py"), starter(task, arguments.language))

    if workspace.json:
        workspace.emit({"file": str(short(file)), "task": task.name, "language": arguments.language})
    else:
        judge = f"make watch SUB={shlex.quote(str(short(file)))}"
        judge = judge if arguments.root else judge.replace("make watch SUB=", "kernelrank watch ")
        text = f"Wrote {short(file)}, for {task.name}. To judge it at every save:\n  {judge}"
        workspace.console.print(plain(text), soft_wrap=True)
    return 0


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
