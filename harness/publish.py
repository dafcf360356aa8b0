"""From a store to its boards, and back to its `leaderboard.csv`."""

from collections.abc import Callable

from harness.formats.competition import Competition
from harness.model.terms import TermsByTask
from harness.ranking.board import Board
from harness.ranking.rank import rank
from harness.store.index import Index
from harness.store.store import Store
from harness.views.export import boards_csv


def publish(store: Store, competition: Competition, note: Callable[[str], None]) -> list[Board]:
    """The boards as the records now stand, written to leaderboard.csv where that can be done."""
    with store.reading():
        records = store.read()
        for problem in records.complaints:
            note(problem)
        boards = rank(records.index, store.known_terms() | dict(competition.terms), records.withdrawn)
        if store.exists and store.writable:
            try:
                store.remember(_in_use(competition.foreign_terms, records.index))
                backup = store.write_csv(boards_csv(boards), records.index.ids())
            except OSError as error:
                note(f"leaderboard.csv could not be written, and stays as it was: {error.strerror}")
            else:
                if backup:
                    kept = backup.relative_to(store.folder)
                    note(f"leaderboard.csv was edited, or had rows with no record; it is kept as {kept}")
    return boards


def _in_use(terms: TermsByTask, index: Index) -> TermsByTask:
    """Those that some run was made under. A look at another folder of the same name must change nothing."""
    used = {(run.task, run.fingerprint) for run in index.traits}
    return {
        name: own for name, own in terms.items() if any((name, f) in used for f in own.fingerprints.values())
    }
