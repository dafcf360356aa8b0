"""What every verb works with: a competition, a store, and somewhere to print."""

import json
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.competition.folder import Competition, bundled_root, is_competition
from harness.sandbox.layers import gaps
from harness.store.store import Store
from harness.views.terminal import make_console, plain

if TYPE_CHECKING:
    from harness.ranking.board import Board
    from harness.store.run import Run


class Workspace:
    def __init__(self, arguments: Namespace) -> None:
        self.home: Path = arguments.root or Path.cwd()
        self.competition = Competition.read(self.home if is_competition(self.home) else bundled_root())
        self.store = Store(arguments.out or self.home)
        self.json: bool = arguments.json
        self.console = make_console()
        self.errors = make_console(stderr=True)
        self._said: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.errors.print(plain(text, "yellow"), soft_wrap=True)

    def note_gaps(self, sandbox: Collection[str] | None) -> None:
        for gap in gaps(sandbox) if sandbox is not None else ():
            self.note(f"Sandbox: {gap}.")

    def emit(self, item: dict[str, Any]) -> None:
        print(json.dumps(item), flush=True)

    def runs(self) -> list["Run"]:
        records = self.store.read()
        for problem in records.problems:
            self.note(problem)
        return records.runs

    def publish(self) -> list["Board"]:
        """The boards as the records now stand, written to leaderboard.csv where that can be done."""
        # These import pandas, which must not hold up the start of the fork server.
        from harness.ranking.rank import rank
        from harness.views.export import boards_csv

        if not (self.store.exists and self.store.writable):
            return rank(self.runs(), self.competition.fingerprints)
        with self.store.lock:
            runs = self.runs()
            boards = rank(runs, self.competition.fingerprints)
            backup = self.store.write_csv(boards_csv(boards), {run.id for run in runs})
        if backup:
            self.note(
                f"leaderboard.csv was edited, or had rows with no record; it is kept as {short(backup)}"
            )
        return boards


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
