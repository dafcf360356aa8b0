"""What every verb works with: a competition, a store, and somewhere to print."""

import json
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.competition.folder import Competition, bundled_root, is_competition
from harness.errors import UsageError
from harness.sandbox.layers import gaps
from harness.store.store import Records, Store
from harness.views.terminal import make_console, plain

if TYPE_CHECKING:
    from harness.ranking.board import Board


class Workspace:
    def __init__(self, arguments: Namespace) -> None:
        self.home: Path = arguments.root or Path.cwd()
        self.competition = Competition.read(self.home if is_competition(self.home) else bundled_root())
        self.store = Store(arguments.out or self.home)
        self.json: bool = arguments.json
        self.console = make_console()
        self.errors = make_console(stderr=True)
        self._said: set[str] = set()

    @property
    def submissions(self) -> Path:
        """Where bare names are looked up."""
        own = self.home / "submissions"
        return own if own.is_dir() else self.competition.root / "submissions"

    def note(self, text: str, once: bool = True) -> None:
        if not (once and text in self._said):
            self._said.add(text)
            self.errors.print(plain(text, "yellow"), soft_wrap=True)

    def note_gaps(self, sandbox: Collection[str] | None) -> None:
        for gap in gaps(sandbox) if sandbox is not None else ():
            self.note(f"Sandbox: {gap}.")

    def emit(self, item: dict[str, Any]) -> None:
        print(json.dumps(item), flush=True)

    def records(self) -> Records:
        records = self.store.read()
        for problem in records.problems:
            self.note(problem)
        return records

    def publish(self) -> list["Board"]:
        from harness.publish import publish  # imports pandas, which must not hold up the fork server's start

        return publish(self.store, self.competition, self.note)

    def boards(self, task: str | None) -> list["Board"]:
        """For the verbs that only show them."""
        if not self.store.folder.is_dir():
            raise UsageError(f"--out {self.store.folder}: there is no such folder")
        boards = [board for board in self.publish() if task in (None, board.task)]
        if not boards:
            if task is not None:
                self.competition.task(task)  # a misspelt name is an error, not an empty board
            self.note("No entry is ranked yet. Judge one with `make eval` or `kernelrank run FILE`.")
        return boards


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
