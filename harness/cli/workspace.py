"""What every verb works with: a competition, a store, and somewhere to print."""

import json
import shlex
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import UsageError
from harness.formats.competition import bundled_root, choose, is_competition, with_known
from harness.model.sandbox_layers import gaps
from harness.store.store import Records, Store
from harness.submission.find import find_entries
from harness.views.terminal import make_console, plain

if TYPE_CHECKING:
    from harness.ranking.board import Board

_VARIABLES = {"task": "TASK", "competition": "COMPETITION", "out": "RESULTS"}


class Workspace:
    def __init__(self, arguments: Namespace) -> None:
        self.home: Path = arguments.root or Path.cwd()
        self.store = Store(arguments.out or self.home)
        named = getattr(arguments, "task", None)
        self.competition, arguments.task = choose(self.home, named, arguments.competition)
        if arguments.competition is None:
            self.competition = with_known(self.competition, self.store.known_terms())
        by_folder = named if self.competition.foreign_terms else None
        self._flags = {"task": by_folder, "competition": arguments.competition, "out": arguments.out}
        self._by_make = arguments.root is not None
        self.json: bool = arguments.json
        self.console = make_console()
        self.errors = make_console(stderr=True)
        self._said: set[str] = set()
        self._published: tuple[object, list[Board]] | None = None

    def find(self, targets: Sequence[str], task: str | None) -> list[Path]:
        """Outside a competition, a bare name may also be that of a bundled entry."""
        folders = [
            self.home / "submissions",
            *[bundled_root() / "submissions"] * (not is_competition(self.home)),
        ]
        return find_entries(targets, folders, task)

    def command(self, verb: str, variable: str, value: str) -> str:
        """As this user would type it. With eval.py there is a Makefile, and kernelrank is not on the PATH."""
        flags = {key: shlex.quote(str(given)) for key, given in self._flags.items() if given}
        if self._by_make:
            variables = (f" {_VARIABLES[key]}={given}" for key, given in flags.items())
            return f"make {verb} {variable}={shlex.quote(value)}{''.join(variables)}"
        return f"kernelrank {verb} {shlex.quote(value)}" + "".join(
            f" --{k} {given}" for k, given in flags.items()
        )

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
        for problem in records.complaints:
            self.note(problem)
        return records

    def publish(self) -> list["Board"]:
        from harness.publish import publish  # imports pandas, which must not hold up the fork server's start

        with self.store.reading():
            if self._published is None or self._published[0] != self.store.stamp():
                boards = publish(self.store, self.competition, self.note)
                self._published = self.store.stamp(), boards
        return self._published[1]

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
