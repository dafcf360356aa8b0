"""Joining another store's results to this one's."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.common import clock, files
from harness.common.errors import UsageError
from harness.model.run import Run
from harness.store.records import parse_run
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal

# Records are appended this many at a time, each time after their attachments.
_RECORDS_A_WRITE = 2000


@dataclass
class Merged:
    """What a merge did."""

    added: int = 0
    duplicates: int = 0
    conflicts: list[str] = field(default_factory=list)  # ids that the two stores use for different runs
    problems: list[str] = field(default_factory=list)


def store_at(path: Path) -> Store:
    """Open a store given its folder, its `results/` under any name, or its runs.jsonl."""
    for results in (path / "results", path.parent if path.name == "runs.jsonl" else path):
        store = Store(results.parent, results)
        if store.exists or store.shared.is_dir():
            return store
    raise UsageError(f"{path} holds no results: neither results/runs.jsonl nor runs.jsonl is there")


def merge(ours: Store, theirs: Store) -> Merged:
    """Add their runs, attachments and withdrawals to ours. `theirs` is only read, and its index is not."""
    merged = Merged()
    if theirs.exists:
        with ours.lock, theirs.runs_file.open("rb") as file:
            add_runs(ours, theirs, file, merged)
            add_withdrawals(ours, theirs.withdrawals(merged.problems))
            ours.remember({**theirs.known_task_versions(), **ours.known_task_versions()})
    return merged


def add_runs(ours: Store, theirs: Store, records: Iterable[bytes], merged: Merged) -> None:
    """Add those of their records that we lack, with the attachments."""
    lines = _new_lines(ours, theirs, records, merged)
    while True:
        batch = list(itertools.islice(lines, _RECORDS_A_WRITE))
        if not batch:
            break
        ours.index.append(b"\n".join(batch))


def add_withdrawals(ours: Store, theirs: Iterable[Withdrawal]) -> None:
    """Add their withdrawals that are later than ours. Two stores share no order of recording."""
    known = dict.fromkeys(ours.withdrawals())
    latest = {withdrawal.version: withdrawal.at for withdrawal in known}
    new = [withdrawal for withdrawal in dict.fromkeys(theirs) if withdrawal not in known]
    ours.withdraw(withdrawal for withdrawal in new if withdrawal.at > latest.get(withdrawal.version, ""))


def _new_lines(ours: Store, theirs: Store, lines: Iterable[bytes], merged: Merged) -> Iterator[bytes]:
    """Their records that we lack. Lines are copied as they stand, so keys of a later release survive."""
    offsets: dict[str, int | None] = dict(ours.index.query("SELECT id, offset FROM runs"))
    sql = "SELECT task, author, submission, max(submitted_us) FROM runs GROUP BY 1, 2, 3"
    latest_us = {tuple(entry): at_us for *entry, at_us in ours.index.query(sql)}
    for number, line in enumerate(map(bytes.strip, lines), 1):
        try:
            run = parse_run(line)
        except ValueError as error:
            if line:
                merged.problems.append(f"skipped line {number} of results/runs.jsonl: {error}")
            continue
        offset = offsets.get(run.id)
        if offset is not None and ours.index.run_at(offset) != run:
            merged.conflicts.append(run.id)
            continue
        _copy_attachments(run, theirs, ours)
        if run.id in offsets:
            merged.duplicates += 1
            continue
        offsets[run.id] = None
        merged.added += 1
        # A version that is older than ours must not become the latest by being recorded last.
        is_older = clock.to_us(clock.read(run.submitted_at)) < latest_us.get(run.row, 0)
        if is_older:
            yield json.dumps(json.loads(line) | {"merged": True}).encode()
        else:
            yield line


def _copy_attachments(run: Run, theirs: Store, ours: Store) -> None:
    ours.keep_source(run.sha256, theirs.source(run.sha256) or "")
    for source, target in zip(theirs.paths_beside(run), ours.paths_beside(run), strict=True):
        if not source.is_file() or target.exists():
            continue
        # A link in someone else's folder could name any file of ours.
        if source.resolve().is_relative_to(theirs.results.resolve()):
            files.replace(target, source.read_bytes())
