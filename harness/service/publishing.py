"""What leaves a store for others to see: the boards that are public, leaderboard.csv and the shared runs."""

from collections.abc import Sequence

from harness.common import clock
from harness.common.errors import UsageError
from harness.common.text import plural, some
from harness.model.events import Listener
from harness.model.task_version import TaskVersions
from harness.ranking.board import Board
from harness.store import shared_runs
from harness.store.store import Store
from harness.views.export import boards_csv

_MOST_PROBLEMS = 5


def opened(store: Store, boards: Sequence[Board]) -> list[Board]:
    """Those of the boards whose tasks have opened."""
    return [board for board in boards if _has_opened(store, board.task)]


def note_boards_left_out(store: Store, known: TaskVersions, listener: Listener) -> None:
    """Say which tasks have runs on record and no board to show, and why."""
    recorded = store.index.tasks()
    unknown = sorted(recorded - known.keys())
    if unknown:
        listener(
            f"Left out the runs of {some(unknown)}, since there is no such task here. "
            "To see them, work in the folder of their competition."
        )
    unopened = sorted(task for task in recorded if not _has_opened(store, task))
    if unopened:
        listener(f"Left out until the opening: {some(unopened)}.")


def note_problems(store: Store, listener: Listener) -> None:
    """Tell of the lines in the store that had to be skipped."""
    problems = store.problems()
    for problem in problems[:_MOST_PROBLEMS]:
        listener(problem)
    if len(problems) > _MOST_PROBLEMS:
        listener(f"skipped {plural(len(problems) - _MOST_PROBLEMS, 'more line')}")


def write_boards(
    store: Store, boards: Sequence[Board], known: TaskVersions, external: TaskVersions, listener: Listener
) -> None:
    """Write leaderboard.csv, where that can be done. `external` are the `known` tasks from elsewhere."""
    if not store.writable:
        return
    recorded = store.index.tasks()
    is_another_competitions = bool(recorded) and recorded.isdisjoint(known)
    if is_another_competitions:  # whose file would be emptied
        return
    # A deadline may have moved. A look at another folder of one name must change nothing.
    ranked = {board.task for board in boards if board.rows or board.late_runs}
    try:
        store.remember({name: version for name, version in external.items() if name in ranked})
        backup = store.write_csv(boards_csv(boards))
    except OSError as error:
        listener(f"leaderboard.csv could not be written, and stays as it was: {error}")
        return
    if backup:
        kept = backup.relative_to(store.folder)
        listener(f"leaderboard.csv was edited, or had rows with no record; it is kept as {kept}")


def share(store: Store, listener: Listener) -> None:
    """Bring the records and `results/shared/` into step. What fails is tried again by the next command."""
    try:
        for problem in shared_runs.import_runs(store)[:_MOST_PROBLEMS]:
            listener(problem)
        shared_runs.export_runs(store)
    except (OSError, UsageError) as error:
        listener(f"results/shared is not in step with the records: {error}")


def _has_opened(store: Store, task: str) -> bool:
    return store.rules.is_open(clock.read(clock.now()), task)
