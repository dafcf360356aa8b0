"""`results/shared/`: the form in which results travel with git.

A file that grows, or that two clones both make, would block a pull, conflict in a merge, and be undone by a
checkout. So git is told to ignore those, and is given parcels: files with names of their own that never
change. The index knows which runs and withdrawals each parcel holds.
"""

import dataclasses
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.common import clock, files
from harness.model.run import FORMAT
from harness.model.task_version import TaskVersion
from harness.store.merge import Merged, add_runs, add_withdrawals
from harness.store.records import parse, parse_run
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal

# It ignores itself too: git will not pull a file over an untracked one, even if they are the same.
_GITIGNORE = b"# Written by kernelrank. The rest is made from these two folders.\n/*\n!/shared/\n!/runs/\n"
_RUNS_A_PARCEL = 500


@dataclass(frozen=True)
class Parcel:
    """What one file of `results/shared/` holds."""

    format: int
    runs: list[dict[str, Any]] = field(default_factory=list)
    withdrawals: list[Withdrawal] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # by hash; those that no earlier parcel has
    tasks: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in tasks.json

    @property
    def items(self) -> list[str]:
        """The names by which the index knows its contents."""
        return [*(run["id"] for run in self.runs), *self.sources, *map(repr, self.withdrawals)]


def take_in(store: Store) -> list[str]:
    """Add what is new in the store's own parcels, as after a pull. Returns what had to be left out."""
    names, merged = _parcel_names(store), Merged()
    if names and not store.exists:
        store.create()
    if not store.writable:
        return []
    with store.lock:
        known = {name for (name,) in store.index.query("SELECT DISTINCT file FROM shared")}
        # What a deleted parcel held is shared again.
        if gone := known.difference(names):
            sql = "DELETE FROM shared WHERE file IN (SELECT value FROM json_each(?))"
            store.index.query(sql, json.dumps([*gone]))
        if new := [name for name in names if name not in known]:
            _note(store, _unpack(store, store, new, merged))
    conflicts = [f"left out {id} of results/shared; another run here has that id" for id in merged.conflicts]
    return merged.problems + conflicts


def merge_parcels(ours: Store, theirs: Store, merged: Merged) -> None:
    """Add what another clone has pulled and not yet taken in."""
    with ours.lock:
        _unpack(ours, theirs, _parcel_names(theirs), found := Merged())
    merged.added += found.added
    merged.problems += found.problems
    merged.conflicts += [id for id in found.conflicts if id not in merged.conflicts]


def give_out(store: Store) -> None:
    """In a git clone, put into parcels what none holds yet."""
    results = store.results.resolve()
    if not (store.writable and any((folder / ".git").exists() for folder in (results, *results.parents))):
        return
    with store.lock:
        for parcel in _new_parcels(store):
            name = f"{re.sub('[-:]', '', clock.now())[:22]}-{secrets.token_hex(4)}.json"
            files.replace(store.shared / name, json.dumps(dataclasses.asdict(parcel)).encode() + b"\n")
            _note(store, {name: parcel.items})
        if not (results / ".gitignore").exists():
            files.replace(results / ".gitignore", _GITIGNORE)


def _new_parcels(store: Store) -> Iterator[Parcel]:
    def is_new(item: str) -> bool:
        return not store.index.query("SELECT 1 FROM shared WHERE item = ?", item)

    sql = "SELECT offset FROM runs WHERE id NOT IN (SELECT item FROM shared) ORDER BY rowid"
    offsets = [offset for (offset,) in store.index.query(sql)]
    for start in range(0, len(offsets), _RUNS_A_PARCEL):
        runs = [json.loads(store.index.line_at(at)) for at in offsets[start : start + _RUNS_A_PARCEL]]
        hashes, tasks = ({run[key] for run in runs} for key in ("sha256", "task"))
        sources = {sha256: text for sha256 in hashes if is_new(sha256) and (text := store.source(sha256))}
        terms = {name: own.to_json() for name, own in store.known_task_versions().items() if name in tasks}
        yield Parcel(FORMAT, runs, sources=sources, tasks=terms)
    if withdrawals := [withdrawal for withdrawal in store.withdrawals() if is_new(repr(withdrawal))]:
        yield Parcel(FORMAT, withdrawals=withdrawals)


def _unpack(ours: Store, theirs: Store, names: Sequence[str], merged: Merged) -> dict[str, list[str]]:
    """Add their parcels' contents to our store. Returns the items of each that was sound."""
    items, withdrawals, terms = {}, list[Withdrawal](), dict[str, TaskVersion]()

    def records() -> Iterator[bytes]:
        for name in names:
            try:
                parcel, lines, own_terms = _read((theirs.shared / name).read_bytes())
            except (OSError, ValueError) as error:
                merged.problems.append(f"skipped results/shared/{name}: {getattr(error, 'strerror', error)}")
                continue
            for sha256, source in parcel.sources.items():
                ours.keep_source(sha256, source)
            withdrawals.extend(parcel.withdrawals)
            terms.update(own_terms)
            items[name] = parcel.items
            yield from lines

    add_runs(ours, theirs, records(), merged)
    add_withdrawals(ours, sorted(withdrawals, key=lambda withdrawal: withdrawal.at))
    ours.remember(terms | ours.known_task_versions())
    return items


def _read(content: bytes) -> tuple[Parcel, list[bytes], dict[str, TaskVersion]]:
    """A parcel, its records as lines, and its terms. Raises ValueError unless all of it is sound."""
    parcel = parse(Parcel, content)
    if parcel.format != FORMAT:
        raise ValueError(f"its format is {parcel.format}; a later kernelrank may read it")
    if any(hashlib.sha256(text.encode()).hexdigest() != key for key, text in parcel.sources.items()):
        raise ValueError("a source in it has been changed")
    lines = [json.dumps(run).encode() for run in parcel.runs]
    for line in lines:
        parse_run(line)
    try:
        return parcel, lines, {name: TaskVersion.from_json(fields) for name, fields in parcel.tasks.items()}
    except (TypeError, LookupError):
        raise ValueError("its `tasks` are not as kernelrank writes them") from None


def _parcel_names(store: Store) -> list[str]:
    """Oldest first."""
    names = os.listdir(store.shared) if store.shared.is_dir() else []
    return sorted(name for name in names if name.endswith(".json") and not name.startswith("."))


def _note(store: Store, items: dict[str, list[str]]) -> None:
    rows = [(item, name) for name, held in items.items() for item in held]
    store.index.use(lambda database: database.executemany("INSERT OR IGNORE INTO shared VALUES (?, ?)", rows))
