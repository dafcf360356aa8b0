"""A store's boards. Each entry's row is kept in the index, and worked out again only when it may differ."""

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection
from typing import Any, NamedTuple

from harness.model.run import Run
from harness.model.task_version import TaskVersion, TaskVersions
from harness.ranking.board import Board, Row, ranks
from harness.ranking.counting import Counting, Exclusion, by_submission, usual_range_us
from harness.ranking.placing import Placing, place
from harness.ranking.pooling import pool
from harness.ranking.speed import Speed
from harness.store.index import summaries_of
from harness.store.store import Store
from harness.store.summary import WEAK_TASK, Summary
from harness.store.withdrawal import in_force

# A task, a model of device, and its kind.
BoardKey = tuple[str, str, str]
# The author and the name of the entry that speed-ups are measured from.
BASELINE = ("", "baseline")
_ON_BOARD = "task = ? AND device = ? AND device_kind = ?"
# Up to this many new runs are found soonest by reading them all, and more by their task's index.
_FEW_RUNS = 200
_ROWS_KEPT = 1 << 15
# A call matches these very strings to its parameters far quicker than equal ones from JSON.
_ROW_FIELDS = [field.name for field in dataclasses.fields(Row)]


class _Scored(NamedTuple):
    """An entry that has a row, as the index keeps it."""

    score_us: float
    low_us: float
    high_us: float
    narrow: int
    author: str
    submission: str
    fields: str  # those of its `Row`, as JSON


class _Lineup(NamedTuple):
    """A board's entries from the best down, parted by whether they take a rank."""

    ranked: list[_Scored]
    outdone: list[_Scored]
    house: list[_Scored]
    baseline_us: float | None


class Boards:
    """Ranks the runs of a store by its rules. A task that is not in `task_versions` has no board."""

    def __init__(
        self,
        store: Store,
        task_versions: TaskVersions,
        freeze: datetime | None = None,
        ignores_deadline: bool = False,
        with_late_period: bool = False,
    ) -> None:
        """With a `freeze`, these are the boards that the public sees."""
        self.rules = store.rules
        self._store = store
        self._task_versions = task_versions
        self._freeze = freeze
        self._ignores_deadline = ignores_deadline
        self._with_late_period = with_late_period

    def all(self) -> list[Board]:
        """Every board that has something to show, by task, with GPUs before CPUs."""
        sql = "SELECT task, device, device_kind FROM board_keys ORDER BY task, device_kind = 'cpu', device"
        boards = [self.board(key) for key in self._store.index.query(sql) if key[0] in self._task_versions]
        return [board for board in boards if not board.is_blank]

    def board(self, key: BoardKey) -> Board:
        return self._store.index.use(functools.partial(self._board, key))

    def counting(self, key: BoardKey) -> Counting:
        return self._store.index.use(functools.partial(self._update, key))

    def placing(self, run: Run) -> Placing:
        """Where a recorded run stands now."""
        return self._store.index.use(functools.partial(self._placing, run))

    def _label(self, key: BoardKey) -> str:
        """The name under which the index keeps a board's rows."""
        return repr((*key, bool(self._freeze), self._ignores_deadline, self._with_late_period))

    def _board(self, key: BoardKey, database: Connection) -> Board:
        counting = self._update(key, database)
        lineup = self._lineup(key, database)
        places = ranks(lineup.ranked, key[2])
        sharing = Counter(places)
        rows = tuple(
            self._row(entry, lineup, rank, sharing[rank] > 1)
            for entry, rank in zip(lineup.ranked, places, strict=True)
        )
        sql = """SELECT total(stale), total(late), total(disturbed), total(withdrawn) FROM entries
            WHERE board = ?"""
        stale, late, disturbed, withdrawn = map(int, database.execute(sql, [self._label(key)]).fetchone())
        sql = "SELECT author, submission FROM entries WHERE board = ? AND checked_only ORDER BY 1, 2"
        checked_only = database.execute(sql, [self._label(key)])
        return Board(
            *key,
            rows=rows,
            deadline=counting.deadline_of(""),
            frozen_at=self._freeze,
            stale_runs=stale,
            late_runs=late,
            disturbed_runs=disturbed,
            withdrawn_versions=withdrawn,
            checked_only=tuple(name for name in checked_only if not self.rules.takes_no_rank(name[0])),
            outdone=tuple(self._row(entry, lineup) for entry in lineup.outdone),
            house=tuple(self._row(entry, lineup) for entry in lineup.house),
            warnings=() if rows else self._warnings(key, counting.task_version, database),
        )

    def _placing(self, run: Run, database: Connection) -> Placing:
        key = run.task, run.device, run.device_kind
        counting = self._update(key, database)
        lineup = self._lineup(key, database)
        places = ranks(lineup.ranked, key[2])
        row = None
        for entry, rank in zip(lineup.ranked, places, strict=True):
            if entry.author == run.author and (self.rules.best_version or entry.submission == run.submission):
                row = self._row(entry, lineup, rank, places.count(rank) > 1)
        runs = self._runs_of(key, run.row[1:], database)
        if all(other.id != run.id for other in runs):
            runs.append(Summary.of(run))
        return place(run, counting.exclusions(runs).get(run.id), row, len(lineup.ranked), counting)

    def _warnings(self, key: BoardKey, task_version: TaskVersion, database: Connection) -> tuple[str, ...]:
        """What validation found weak in the task as it is now."""
        sql = f"SELECT max(offset) FROM runs WHERE {_ON_BOARD} AND fingerprint = ? AND instr(marks, ?)"
        fingerprint = task_version.fingerprints.get(key[2], "")
        (offset,) = database.execute(sql, [*key, fingerprint, WEAK_TASK]).fetchone()
        return () if offset is None else self._store.index.run_at(offset).warnings

    def _lineup(self, key: BoardKey, database: Connection) -> _Lineup:
        sql = """SELECT score_us, low_us, high_us, narrow, author, submission, row FROM entries
            WHERE board = ? AND row > '' ORDER BY narrow, score_us, submitted_at"""
        entries = [*map(_Scored._make, database.execute(sql, [self._label(key)]))]
        baseline_us = next((it.score_us for it in entries if (it.author, it.submission) == BASELINE), None)
        if not self.rules.best_version:
            return _Lineup(entries, [], [], baseline_us)
        lineup = _Lineup([], [], [], baseline_us)
        authors = set()
        for entry in entries:
            if self.rules.is_house(entry.author):
                lineup.house.append(entry)
            elif entry.author in authors:
                lineup.outdone.append(entry)
            elif not self.rules.takes_no_rank(entry.author):
                lineup.ranked.append(entry)
                authors.add(entry.author)
        return lineup

    def _row(self, entry: _Scored, lineup: _Lineup, rank: int = 0, tied: bool = False) -> Row:
        offset, fields = _read_row(entry.fields)
        read_latest = functools.partial(self._store.index.run_at, offset)
        speedup = lineup.baseline_us and round(lineup.baseline_us / entry.score_us, 3)
        return Row(**fields, read_latest=read_latest, rank=rank, tied=tied, speedup=speedup)

    def _update(self, key: BoardKey, database: Connection) -> Counting:
        """Work out again the rows of the entries that have new runs, or that a change of rules touches."""
        task_version = self._task_versions.get(key[0], TaskVersion({}))
        basis = self._basis(task_version, key)
        (last_run,) = database.execute("SELECT ifnull(max(rowid), 0) FROM runs").fetchone()
        sql = "SELECT last_run, usual_control_us, withdrawn FROM boards WHERE board = ? AND basis = ?"
        kept = database.execute(sql, [self._label(key), basis]).fetchone()
        seen_run, usual_us, old_withdrawn = kept or (0, None, "[]")

        withdrawn = {version for version in in_force(self._store.withdrawals()) if version[0] == key[0]}
        changed = {version[1:3] for version in withdrawn ^ {*map(tuple, json.loads(old_withdrawn))}}
        with_new_runs = _entries_since(database, key, seen_run, last_run)
        if with_new_runs:
            old_usual_us = usual_us
            usual_us = _median_control_us(database, key)
            changed |= with_new_runs | _entries_near_limits(database, key, old_usual_us, usual_us)

        counting = Counting(
            self.rules,
            task_version,
            key[2],
            usual_us,
            withdrawn,
            self._freeze,
            self._ignores_deadline,
            key[0],
            self._with_late_period,
        )
        for name in sorted(changed):  # as the index has them, which is quicker
            self._update_entry(key, name, counting, database)
        if changed or 0 < last_run - seen_run <= _FEW_RUNS:
            state = [self._label(key), last_run, basis, usual_us, json.dumps([*withdrawn])]
            database.execute("REPLACE INTO boards VALUES (?, ?, ?, ?, ?)", state)
        return counting

    def _basis(self, task_version: TaskVersion, key: BoardKey) -> str:
        """All that an entry's row depends on, besides runs and withdrawals."""
        rules = self.rules
        own = rules.of_task(key[0])
        extensions = sorted(rules.extensions.items()), sorted(own.extensions.items())
        deadlines = rules.deadline, own.deadline, extensions, self._with_late_period and own.late_hours
        return repr(
            (
                task_version,
                rules.best_version,
                deadlines,
                own.min_own_share,
                self._freeze,
                usual_range_us(1, key[2]),
            )
        )

    def _runs_of(self, key: BoardKey, name: Sequence[str], database: Connection) -> list[Summary]:
        author, submission = name
        return [run for run in summaries_of(database, (key[0], author, submission)) if run.device == key[1]]

    def _update_entry(
        self, key: BoardKey, name: Sequence[str], counting: Counting, database: Connection
    ) -> None:
        runs = self._runs_of(key, name, database)
        exclusions = counting.exclusions(runs)
        counted = []
        is_checked_only = False  # whether its latest passing version ran on emulated tensor cores
        for run in by_submission(runs):
            exclusion = exclusions.get(run.id)
            if exclusion is None:
                counted.append(run)
                is_checked_only = False
            elif exclusion is Exclusion.CHECKED_ONLY:
                is_checked_only = True
        read_run = functools.partial(self._store.index.run_at, briefly=True)
        row = pool(counted, read_run, counting) if counted else {}
        reasons = [*exclusions.values()]
        values = [
            self._label(key),
            *name,
            *(row.get(column) for column in ("score_us", "low_us", "high_us", "submitted_at")),
            int(row.get("full_range") is False),
            json.dumps(row) if row else "",
            *(reasons.count(why) for why in (Exclusion.STALE, Exclusion.LATE, Exclusion.DISTURBED)),
            len({run.sha256 for run in runs if exclusions.get(run.id) is Exclusion.WITHDRAWN}),
            int(is_checked_only),
        ]
        database.execute(f"REPLACE INTO entries VALUES (?{', ?' * (len(values) - 1)})", values)


# A server works its boards out again after every run, and nearly all of their rows are as they were.
@functools.lru_cache(_ROWS_KEPT)
def _read_row(text: str) -> tuple[int, dict[str, Any]]:
    """The offset of a row's latest run, and those of its fields that other rows do not affect."""
    stored = json.loads(text)
    fields = {name: stored[name] for name in _ROW_FIELDS if name in stored}
    fields["speed"] = fields["speed"] and Speed(*fields["speed"])
    return stored["offset"], fields


def _entries_since(database: Connection, key: BoardKey, seen_run: int, last_run: int) -> set[tuple[str, ...]]:
    """The authors and names of a board's entries that have a run after `seen_run`."""
    index = "NOT INDEXED" if last_run - seen_run <= _FEW_RUNS else "INDEXED BY by_entry"
    sql = f"SELECT DISTINCT author, submission FROM runs {index} WHERE {_ON_BOARD} AND rowid > ?"
    return set(database.execute(sql, [*key, seen_run]))


def _entries_near_limits(
    database: Connection, key: BoardKey, old_usual_us: float | None, usual_us: float | None
) -> set[tuple[str, ...]]:
    """The entries with a run that has come into the usual range of control times, or has left it."""
    found: set[tuple[str, ...]] = set()
    if old_usual_us in (None, usual_us):
        return found
    sql = f"SELECT DISTINCT author, submission FROM runs WHERE {_ON_BOARD} AND control_us BETWEEN ? AND ?"
    for limits_us in zip(usual_range_us(old_usual_us, key[2]), usual_range_us(usual_us, key[2]), strict=True):
        found.update(database.execute(sql, [*key, *sorted(limits_us)]))
    return found


def _median_control_us(database: Connection, key: BoardKey) -> float | None:
    comparable = f"FROM runs WHERE {_ON_BOARD} AND control_us > 0"
    sql = f"SELECT control_us {comparable} ORDER BY 1 LIMIT 1 OFFSET (SELECT (count(*) - 1) / 2 {comparable})"
    found = database.execute(sql, key * 2).fetchone()
    return float(found[0]) if found else None
