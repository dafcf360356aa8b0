"""From a store to its boards, and back to its `leaderboard.csv`."""

from collections.abc import Callable

from harness.competition.folder import Competition
from harness.ranking.board import Board
from harness.ranking.rank import rank
from harness.store.store import Store
from harness.views.export import boards_csv


def publish(store: Store, competition: Competition, note: Callable[[str], None]) -> list[Board]:
    """The boards as the records now stand, written to leaderboard.csv where that can be done."""

    def read() -> tuple[list[Board], set[str]]:
        records = store.read()
        for problem in records.problems:
            note(problem)
        boards = rank(records.runs, competition.fingerprints, records.withdrawn)
        return boards, {run.id for run in records.runs}

    if not (store.exists and store.writable):
        return read()[0]
    with store.lock:
        boards, run_ids = read()
        if backup := store.write_csv(boards_csv(boards), run_ids):
            kept = backup.relative_to(store.folder)
            note(f"leaderboard.csv was edited, or had rows with no record; it is kept as {kept}")
    return boards
