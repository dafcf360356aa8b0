"""`results/shared/`: the form in which results travel with git.

A file that grows, or that two clones both make, would block a pull, conflict in a merge, and be undone by a
checkout. So git is told to ignore those, and is given files with names of their own that never change. The
index knows which runs and withdrawals each of them holds.
"""

import dataclasses
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from harness.common import clock, files
from harness.model.run import FORMAT
from harness.model.task_version import TaskVersion
from harness.store.gitignore import write_gitignore
from harness.store.merge import Merged, add_runs, add_withdrawals
from harness.store.records import parse, parse_run
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal

_RUNS_A_FILE = 500


@dataclass(frozen=True)
class SharedRuns:
    """What one file of `results/shared/` holds."""

    format: int
    runs: list[dict[str, Any]] = field(default_factory=list)
    withdrawals: list[Withdrawal] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # by hash; those that no earlier file has
    tasks: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in tasks.json

    @property
    def items(self) -> list[str]:
        """The names by which the index knows its contents."""
        return [*(run["id"] for run in self.runs), *self.sources, *map(repr, self.withdrawals)]


def import_runs(store: Store) -> list[str]:
    """Add what is new in the store's own `shared` folder, as after a pull. Returns what was left out."""
    names = _file_names(store)
    if names and not store.exists:
        store.create()
    if not store.writable:
        return []
    merged = Merged()
    with store.lock:
        known = {name for (name,) in store.index.query("SELECT DISTINCT file FROM shared")}
        gone = known.difference(names)
        if gone:  # what they held is exported again
            sql = "DELETE FROM shared WHERE file IN (SELECT value FROM json_each(?))"
            store.index.query(sql, json.dumps([*gone]))
        new = [name for name in names if name not in known]
        if new:
            _note_contents(store, _add_files(store, store, new, merged))
    conflicts = [f"left out {id} of results/shared; another run here has that id" for id in merged.conflicts]
    return merged.problems + conflicts


def merge_shared_runs(ours: Store, theirs: Store, merged: Merged) -> None:
    """Add what another clone has pulled and not yet imported."""
    found = Merged()
    with ours.lock:
        _add_files(ours, theirs, _file_names(theirs), found)
    merged.added += found.added
    merged.problems += found.problems
    merged.conflicts += [id for id in found.conflicts if id not in merged.conflicts]


def export_runs(store: Store) -> None:
    """In a git clone, write out what no shared file holds yet. A served competition's runs stay private."""
    if not store.writable:
        return
    if store.is_served:
        keep_private(store)
        return
    results = store.results.resolve()
    if not any((folder / ".git").exists() for folder in (results, *results.parents)):
        return
    with store.lock:
        write_gitignore(results, is_private=False)
        for shared in _unshared(store):
            name = f"{re.sub('[-:]', '', clock.now())[:22]}-{secrets.token_hex(4)}.json"
            files.replace(store.shared / name, json.dumps(dataclasses.asdict(shared)).encode() + b"\n")
            _note_contents(store, {name: shared.items})


def keep_private(store: Store) -> None:
    """Keep a served competition's results from git, and from the machine's other users."""
    write_gitignore(store.results, is_private=True)
    if store.results.stat().st_mode & 0o077:
        with suppress(PermissionError):  # it belongs to someone who lets us write there
            store.results.chmod(0o700)


def _unshared(store: Store) -> Iterator[SharedRuns]:
    """What is on record and in no shared file, in parts of a size for one file."""

    def is_new(item: str) -> bool:
        return not store.index.query("SELECT 1 FROM shared WHERE item = ?", item)

    sql = "SELECT offset FROM runs WHERE id NOT IN (SELECT item FROM shared) ORDER BY rowid"
    offsets = [offset for (offset,) in store.index.query(sql)]
    for start in range(0, len(offsets), _RUNS_A_FILE):
        runs = [json.loads(store.index.line_at(at)) for at in offsets[start : start + _RUNS_A_FILE]]
        found = {sha256: store.source(sha256) for sha256 in {run["sha256"] for run in runs} if is_new(sha256)}
        sources = {sha256: text for sha256, text in found.items() if text}
        names = {run["task"] for run in runs}
        tasks = {name: own.to_json() for name, own in store.known_task_versions().items() if name in names}
        yield SharedRuns(FORMAT, runs, sources=sources, tasks=tasks)
    withdrawals = [withdrawal for withdrawal in store.withdrawals() if is_new(repr(withdrawal))]
    if withdrawals:
        yield SharedRuns(FORMAT, withdrawals=withdrawals)


def _add_files(ours: Store, theirs: Store, names: Sequence[str], merged: Merged) -> dict[str, list[str]]:
    """Add the contents of their shared files to our store. Returns the items of each file that was sound."""
    items = {}
    withdrawals: list[Withdrawal] = []
    task_versions: dict[str, TaskVersion] = {}

    def records() -> Iterator[bytes]:
        for name in names:
            try:
                shared, lines, own_versions = _parse_file((theirs.shared / name).read_bytes())
            except (OSError, ValueError) as error:
                merged.problems.append(f"skipped results/shared/{name}: {getattr(error, 'strerror', error)}")
                continue
            for sha256, source in shared.sources.items():
                ours.keep_source(sha256, source)
            withdrawals.extend(shared.withdrawals)
            task_versions.update(own_versions)
            items[name] = shared.items
            yield from lines

    add_runs(ours, theirs, records(), merged)
    add_withdrawals(ours, sorted(withdrawals, key=lambda withdrawal: withdrawal.at))
    ours.remember({**task_versions, **ours.known_task_versions()})
    return items


def _parse_file(content: bytes) -> tuple[SharedRuns, list[bytes], dict[str, TaskVersion]]:
    """A shared file, its records as lines, and its tasks. Raises ValueError unless all of it is sound."""
    shared = parse(SharedRuns, content)
    if shared.format != FORMAT:
        raise ValueError(f"its format is {shared.format}; a later kernelrank may read it")
    if any(hashlib.sha256(text.encode()).hexdigest() != key for key, text in shared.sources.items()):
        raise ValueError("a source in it has been changed")
    lines = [json.dumps(run).encode() for run in shared.runs]
    for line in lines:
        parse_run(line)
    try:
        return shared, lines, {name: TaskVersion.from_json(fields) for name, fields in shared.tasks.items()}
    except (TypeError, LookupError):
        raise ValueError("its `tasks` are not as kernelrank writes them") from None


def _file_names(store: Store) -> list[str]:
    """The names of a store's shared files, from the oldest."""
    names = os.listdir(store.shared) if store.shared.is_dir() else []
    return sorted(name for name in names if name.endswith(".json") and not name.startswith("."))


def _note_contents(store: Store, items: dict[str, list[str]]) -> None:
    rows = [(item, name) for name, held in items.items() for item in held]
    store.index.use(lambda database: database.executemany("INSERT OR IGNORE INTO shared VALUES (?, ?)", rows))
