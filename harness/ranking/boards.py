"""A store's boards. Each entry's row is kept in the index, and worked out again only when it may differ."""

import functools
import json
from collections import Counter, defaultdict
from sqlite3 import Connection

from harness.common import clock
from harness.model.run import Run
from harness.model.task_version import TaskVersion, TaskVersions
from harness.ranking import counting
from harness.ranking.board import Board, Placing, Row, ranks
from harness.ranking.counting import Rules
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
_WHY_NOT = {
    counting.STALE: "the task or the method has changed since",
    counting.UNRANKED: "it did not pass, or was not made to be ranked",
    counting.WEAK: "the task cannot tell right from wrong, so it ranks nobody",
    counting.LATE: "it is late; the deadline was {deadline}. "
    "To practise, add --ignore-deadline, or IGNORE_DEADLINE=1 with make",
    counting.WITHDRAWN: "this version is withdrawn, until `withdraw --undo`",
    counting.BANNED: "another run of this version was wrong or unfair",
    counting.DISTURBED: "the run was disturbed: {disturbed}",
    counting.CHECKED_ONLY: "it ran on emulated tensor cores, which are not timed",
    "": "",
}


class Boards:
    """Ranks the runs of a store. A task that is not in `terms` has no board."""

    shows_best_version = False  # of each entry, and not its latest

    def __init__(self, store: Store, terms: TaskVersions) -> None:
        self._store = store
        self._terms = terms

    def all(self) -> list[Board]:
        """Every board that has something to show, by task, with GPUs before CPUs."""
        sql = "SELECT DISTINCT task, device, device_kind FROM runs ORDER BY task, device_kind = 'cpu', device"
        keys = [key for key in self._store.index.query(sql) if key[0] in self._terms]
        return [*filter(None, (self._store.index.use(functools.partial(self._board, key)) for key in keys))]

    def rules(self, key: BoardKey) -> Rules:
        return self._store.index.use(functools.partial(self._update, key))

    def placing(self, run: Run) -> Placing:
        """Where a recorded run stands now."""
        return self._store.index.use(functools.partial(self._placing, run))

    def _label(self, key: BoardKey) -> str:
        """The name under which the index keeps a board's rows."""
        return repr(key)

    def _describe(self, terms: TaskVersion) -> str:
        """All that a board's rows depend on, besides runs and withdrawals."""
        return repr(terms)

    def _board(self, key: BoardKey, database: Connection) -> Board | None:
        rules, (rows, _) = self._update(key, database), self._rows(key, database)
        sql = "SELECT total(stale), total(late), total(disturbed), total(withdrawn) FROM entries"
        stale, late, disturbed, withdrawn = map(
            int, database.execute(f"{sql} WHERE board = ?", [self._label(key)]).fetchone()
        )
        sql = "SELECT author, submission FROM entries WHERE board = ? AND checked_only ORDER BY 1, 2"
        checked_only = tuple(database.execute(sql, [self._label(key)]))
        warnings = () if rows else self._warnings(key, rules.task_version, database)
        board = Board(
            *key, rules.task_version, rows, stale, late, disturbed, withdrawn, checked_only, warnings=warnings
        )
        return board if rows or stale or late or disturbed or withdrawn or checked_only or warnings else None

    def _warnings(self, key: BoardKey, terms: TaskVersion, database: Connection) -> tuple[str, ...]:
        """What validation found weak in the task as it is now."""
        sql = f"SELECT max(offset) FROM runs WHERE {_ON_BOARD} AND fingerprint = ? AND instr(marks, ?)"
        (offset,) = database.execute(sql, [*key, terms.fingerprints.get(key[2], ""), WEAK_TASK]).fetchone()
        return () if offset is None else self._store.index.run_at(offset).warnings

    def _placing(self, run: Run, database: Connection) -> Placing:
        key, summary = (run.task, run.device, run.device_kind), Summary.of(run)
        rules, (rows, count) = self._update(key, database), self._rows(key, database, run.row[1:])
        disturbed = run.disturbed
        if not disturbed and rules.is_disturbed(summary):
            disturbed = (
                f"the control kernel took {summary.control_us:.1f} µs, and {rules.usual_control_us:.1f} is "
                "usual on this board; if this machine is always so, keep its results apart with --out"
            )
        banned = rules.banned([own for own in summaries_of(database, run.row) if own.device == run.device])
        deadline = rules.task_version.deadline and clock.label(rules.task_version.deadline)
        why_not = _WHY_NOT[rules.exclusion(summary, banned)].format(deadline=deadline, disturbed=disturbed)
        if not why_not and not (rows and rows[0].sha256 == run.sha256):
            why_not = "the board shows a later version"
        return Placing(
            rows[0] if rows else None, count, why_not, disturbed, rules.task_version.is_late(run.submitted_at)
        )

    def _rows(
        self, key: BoardKey, database: Connection, only: tuple[str, str] | None = None
    ) -> tuple[tuple[Row, ...], int]:
        """The ranked rows, or `only` that of one author and name; and how many the board has."""
        sql = "SELECT score_us, low_us, high_us, narrow, author, submission, row FROM entries"
        found = database.execute(
            f"{sql} WHERE board = ? AND row > '' ORDER BY narrow, score_us, submitted_at", [self._label(key)]
        ).fetchall()
        baseline_us = next((entry[0] for entry in found if entry[4:6] == BASELINE), None)
        places, rows = ranks(found, key[2]), []
        sharing = Counter(places)
        for entry, rank in zip(found, places, strict=True):
            if only in (None, entry[4:6]):
                fields = json.loads(entry[6])
                fields["read_latest"] = functools.partial(self._store.index.run_at, fields.pop("offset"))
                fields["speed"] = fields["speed"] and Speed(*fields["speed"])
                speedup = baseline_us and round(baseline_us / entry[0], 3)
                rows.append(Row(**fields, rank=rank, tied=sharing[rank] > 1, speedup=speedup))
        return tuple(rows), len(found)

    def _update(self, key: BoardKey, database: Connection) -> Rules:
        """Work out again the rows of the entries that have new runs, or that a change of rules touches."""
        terms, (last_run,) = (
            self._terms.get(key[0], TaskVersion({})),
            database.execute("SELECT ifnull(max(rowid), 0) FROM runs").fetchone(),
        )
        withdrawn = {version for version in in_force(self._store.withdrawals()) if version[0] == key[0]}
        kept = database.execute(
            "SELECT * FROM boards WHERE board = ? AND terms = ?", [self._label(key), self._describe(terms)]
        )
        _, seen_run, _, old_usual_us, old_withdrawn = kept.fetchone() or (None, 0, None, None, "[]")
        changed = {version[1:3] for version in withdrawn ^ {*map(tuple, json.loads(old_withdrawn))}}
        usual_us, entries = old_usual_us, "SELECT DISTINCT author, submission FROM runs"
        if seen_run != last_run:
            changed.update(
                database.execute(f"{entries} NOT INDEXED WHERE {_ON_BOARD} AND rowid > ?", [*key, seen_run])
            )
            usual_us = _median_control_us(database, key)
            ranges_us = (counting.usual_range_us(us, key[2]) for us in (old_usual_us, usual_us))
            for limits_us in zip(*ranges_us, strict=True) if old_usual_us not in (None, usual_us) else ():
                sql = f"{entries} WHERE {_ON_BOARD} AND control_us BETWEEN ? AND ?"
                changed.update(database.execute(sql, [*key, *sorted(limits_us)]))
        rules = Rules(terms, key[2], usual_us, withdrawn)
        for name in changed:
            self._update_entry(key, name, rules, database)
        if changed or seen_run != last_run:
            state = [self._label(key), last_run, self._describe(terms), usual_us, json.dumps([*withdrawn])]
            database.execute("REPLACE INTO boards VALUES (?, ?, ?, ?, ?)", state)
        return rules

    def _runs_of(self, key: BoardKey, name: tuple[str, str], database: Connection) -> list[Summary]:
        return [run for run in summaries_of(database, (key[0], *name)) if run.device == key[1]]

    def _update_entry(self, key: BoardKey, name: tuple[str, str], rules: Rules, database: Connection) -> None:
        runs = self._runs_of(key, name, database)
        banned, groups = rules.banned(runs), defaultdict[str, list[Summary]](list)
        checked_only = False
        for run in counting.by_submission(runs):
            groups[why := rules.exclusion(run, banned)].append(run)
            checked_only = why == counting.CHECKED_ONLY or (checked_only and why != "")
        row = pool(groups[""], self._store.index.run_at, self.shows_best_version) if groups[""] else {}
        figures = [row.get(column) for column in ("score_us", "low_us", "high_us", "submitted_at")]
        counts = [len(groups[why]) for why in (counting.STALE, counting.LATE, counting.DISTURBED)]
        counts.append(len({run.sha256 for run in groups[counting.WITHDRAWN]}))
        values = [
            self._label(key),
            *name,
            *figures,
            int(row.get("full_range") is False),
            json.dumps(row) if row else "",
            *counts,
            int(checked_only),
        ]
        database.execute(f"REPLACE INTO entries VALUES (?{', ?' * (len(values) - 1)})", values)


def _median_control_us(database: Connection, key: BoardKey) -> float | None:
    comparable = f"FROM runs WHERE {_ON_BOARD} AND control_us > 0"
    sql = f"SELECT control_us {comparable} ORDER BY 1 LIMIT 1 OFFSET (SELECT (count(*) - 1) / 2 {comparable})"
    return next((float(time_us) for (time_us,) in database.execute(sql, key * 2)), None)
