"""A submission: an entry's source, with the task and the row that it is for."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import clock
from harness.formats.competition import Competition
from harness.model.task import Task
from harness.submission.source import Unreadable, read_source, source_from
from harness.text import printable

_NAMED_TASK = re.compile(r"^(?:#|//)!POPCORN[ \t]+leaderboard[ \t]+(\S+)", re.MULTILINE | re.IGNORECASE)
_BUILDER = re.compile(r"^[^#\n]*\bcpp_extension\b", re.MULTILINE)
_NAMED_GPU = re.compile(r"^(?:#|//)!POPCORN[ \t]+gpus?[ \t]+\S", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Submission:
    name: str
    author: str
    path: str  # relative to the competition; just the file's name if it lies elsewhere
    task: Task
    task_from: str  # which rule chose the task
    source: str
    problem: str  # why there is no source, if there is none
    submitted_at: str
    folder: Path | None = None  # where the file lies, perhaps among other people's

    @classmethod
    def read(
        cls, file: Path, competition: Competition, task: str | None = None, author: str | None = None
    ) -> "Submission":
        file = Path(os.path.abspath(file))
        source, problem = _attempt(lambda: read_source(file))
        folder_task, folder_author = _from_folders(file, competition)
        chosen, task_from = _choose_task(competition, task, folder_task, source)
        inside = file.is_relative_to(competition.root)
        return cls(
            name=printable(file.stem),
            author=printable(folder_author if author is None else author.strip()),
            path=printable(str(file.relative_to(competition.root)) if inside else file.name),
            task=chosen,
            task_from=task_from,
            source=source,
            problem=problem,
            submitted_at=clock.now(),
            folder=file.parent,
        )

    @classmethod
    def of_text(
        cls, text: str, competition: Competition, task: str | None, name: str | None, author: str
    ) -> "Submission":
        """With no name it gets one from its hash, and so a row and a build cache of its own."""
        content = text.encode(errors="replace")
        source, problem = _attempt(lambda: source_from(content))
        name = printable(name or f"source-{hashlib.sha256(content).hexdigest()[:12]}")
        chosen, task_from = _choose_task(competition, task, None, source)
        return cls(
            name, printable(author.strip()), f"{name}.py", chosen, task_from, source, problem, clock.now()
        )

    @property
    def row(self) -> tuple[str, str, str]:
        return self.task.name, self.author, self.name

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def names_its_task(self) -> bool:
        return not self.task_from.startswith("the default")

    @property
    def may_build(self) -> bool:
        """A guess at whether it compiles an extension."""
        return bool(_BUILDER.search(self.source))

    @property
    def wants_gpu(self) -> bool:
        return bool(_NAMED_GPU.search(self.source))


def _attempt(read: Callable[[], str]) -> tuple[str, str]:
    try:
        return read(), ""
    except Unreadable as error:
        return "", str(error)


def _choose_task(
    competition: Competition, named: str | None, by_folder: str | None, source: str
) -> tuple[Task, str]:
    if named is not None:
        return competition.task(named), "--task"
    if by_folder is not None:
        return competition.task(by_folder), "the folder's name"
    return _from_source(source, competition)


def task_by_folder(file: Path, competition: Competition) -> str | None:
    name = _from_folders(file, competition)[0]
    return name and competition.task(name).name


def _from_folders(file: Path, competition: Competition) -> tuple[str | None, str]:
    """The task and the author that `submissions/<task>/<author>/` gives. Either may be missing."""
    folders = file.parent.parts
    if "submissions" in folders:
        below = folders[len(folders) - folders[::-1].index("submissions") :]
        if below and below[0] in competition.names:
            return below[0], "".join(below[1:2])
        if file.is_relative_to(competition.root / "submissions") and below:
            return next((name for name in below if name in competition.names), None), below[0]
    return (file.parent.name if file.parent.name in competition.names else None), ""


def _from_source(source: str, competition: Competition) -> tuple[Task, str]:
    found = _NAMED_TASK.search(source)
    if found is None:
        return competition.default_task, "the default"
    # The site had boards such as modal_nvfp4_gemv and final_nvfp4_gemm for the same tasks.
    matches = [name for name in competition.names if found[1] == name or found[1].endswith(f"_{name}")]
    if matches:
        return competition.task(max(matches, key=len)), "the #!POPCORN line"
    return competition.default_task, f"the default, since there is no task {printable(found[1][:80])}"
