"""A server's boards, on which each author's best version counts once, and the standings over all tasks."""

import dataclasses
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from sqlite3 import Connection

from harness.model.task_version import TaskVersion, TaskVersions
from harness.ranking.board import Board, Row, ranks
from harness.ranking.boards import BoardKey, Boards
from harness.ranking.counting import Rules
from harness.store.store import Store
from harness.store.summary import Summary

_NARROW_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class BestBoard:
    """One task's board on a server."""

    board: Board
    house: Sequence[Row]  # the entries with no author, which are there to be beaten and take no rank
    rules: Rules

    @cached_property
    def by_author(self) -> dict[str, Row]:
        return {row.author: row for row in self.board.rows}

    def of_author(self, author: str) -> Board:
        """The board with nobody else on it."""
        rows, outdone = (
            tuple(row for row in rows if row.author == author)
            for rows in (self.board.rows, self.board.outdone)
        )
        return dataclasses.replace(self.board, rows=rows, outdone=outdone)


class BestBoards(Boards):
    """Ranks a store's runs under an organiser's rules."""

    shows_best_version = True

    def __init__(
        self,
        store: Store,
        terms: TaskVersions,
        extensions: Mapping[str, datetime],
        freeze: datetime | None,
        finals: Collection[str],
    ) -> None:
        """`extensions` are by author, and `finals` has the ids of the leaders' further runs.

        A `freeze` leaves out what was submitted after it, and the finals, which would show who leads.
        """
        super().__init__(store, terms)
        self._extensions, self._freeze, self._left_out = extensions, freeze, finals if freeze else ()

    def board(self, key: BoardKey, unranked: Collection[str]) -> BestBoard:
        """One board, without the `unranked` authors."""
        rules = self.rules(key)
        whole = self._store.index.use(functools.partial(self._board, key))
        whole = whole or Board(*key, rules.task_version, (), 0, 0, 0, 0)
        best, outdone = dict[str, Row](), []
        for row in whole.rows:
            if row.author and row.author not in unranked and best.setdefault(row.author, row) is not row:
                outdone.append(row)
        places = ranks(
            [(row.score_us, row.low_us, row.high_us, row.is_narrow) for row in best.values()], key[2]
        )
        sharing = Counter(places)
        board = dataclasses.replace(
            whole,
            rows=tuple(
                dataclasses.replace(row, rank=rank, tied=sharing[rank] > 1)
                for row, rank in zip(best.values(), places, strict=True)
            ),
            outdone=tuple(outdone),
            checked_only=tuple(entry for entry in whole.checked_only if entry[0] not in unranked),
        )
        return BestBoard(board, [row for row in whole.rows if not row.author], rules)

    def _label(self, key: BoardKey) -> str:
        return repr(("frozen" if self._freeze else "best", *key))

    def _describe(self, terms: TaskVersion) -> str:
        return repr((terms, sorted(self._extensions.items()), self._freeze))

    def _runs_of(self, key: BoardKey, name: tuple[str, str], database: Connection) -> list[Summary]:
        return [run for run in super()._runs_of(key, name, database) if run.id not in self._left_out]

    def _update_entry(self, key: BoardKey, name: tuple[str, str], rules: Rules, database: Connection) -> None:
        usual = rules.task_version.deadline if name[0] else None
        own = usual and max(usual, self._extensions.get(name[0], usual))
        terms = dataclasses.replace(
            rules.task_version, deadline=min(filter(None, (own, self._freeze)), default=None)
        )
        super()._update_entry(key, name, dataclasses.replace(rules, task_version=terms), database)


@dataclass(frozen=True)
class Overall:
    """An author's place over all tasks."""

    rank: int
    author: str
    points: float
    by_task: Mapping[str, float]


def points_on(board: Board) -> dict[str, float]:
    """Each author's points: 100 for the best score, and 50 for twice that time. Rows that tie get the same.

    The best narrow row gets half of what the last row above it does, and the others follow from that.
    """
    points: dict[str, float] = {}
    most = 100.0
    for _, group in itertools.groupby(board.rows, key=lambda row: row.is_narrow):
        rows = [*group]
        by_rank: dict[int, float] = {}
        for row in rows:
            points[row.author] = by_rank.setdefault(row.rank, most * rows[0].score_us / row.score_us)
        most = min(points.values()) * _NARROW_SHARE
    return points


def _shown(points: float) -> float:
    """Points to one decimal, or to two digits if they are so few that it would hide their order."""
    return round(points, 1) if points >= 1 else float(f"{points:.2g}")


def overall(boards: Sequence[Board]) -> list[Overall]:
    """The standings by the sum of each author's points."""
    points = defaultdict[str, dict[str, float]](dict)
    for board in boards:
        for author, earned in points_on(board).items():
            points[author][board.task] = earned
    totals = {author: math.fsum(own.values()) for author, own in points.items()}
    found: list[Overall] = []
    for place, author in enumerate(sorted(totals, key=lambda author: -totals[author]), 1):
        is_tied = found and math.isclose(totals[found[-1].author], totals[author])
        by_task = {task: _shown(earned) for task, earned in points[author].items()}
        found.append(Overall(found[-1].rank if is_tied else place, author, _shown(totals[author]), by_task))
    return found
