"""Joining another store's results to this one's."""

from dataclasses import dataclass, field
from pathlib import Path

from harness import files
from harness.errors import UsageError
from harness.model.run import Run
from harness.store.store import Store

# Records are appended this many at a time, each time after their attachments.
_RECORDS_A_WRITE = 2000


@dataclass
class Merged:
    added: int = 0
    duplicates: int = 0
    conflicts: list[str] = field(default_factory=list)  # ids that the two stores use for different runs
    problems: list[str] = field(default_factory=list)


def store_at(path: Path) -> Store:
    """From its folder, its `results/` under any name, or its runs.jsonl."""
    for results in (path / "results", path, *[path.parent] * (path.name == "runs.jsonl")):
        if (store := Store(results.parent, results, read_only=True)).exists:
            return store
    raise UsageError(f"{path} holds no results: neither results/runs.jsonl nor runs.jsonl is there")


def merge(ours: Store, theirs: Store) -> Merged:
    """Lines are copied as they stand, so that keys of a later release survive. `theirs` is only read."""
    records = theirs.read()
    merged, lines = Merged(problems=records.problems), list[bytes]()
    with ours.lock:
        index = ours.read().index
        known, added = dict(zip(index.ids(), index.table["offset"].tolist(), strict=True)), set[str]()
        for run_id, offset in zip(records.index.ids(), records.index.table["offset"].tolist(), strict=True):
            line = theirs.ledger.line_at(offset).strip()
            if run_id in known and files.parse_line(ours.ledger.line_at(known[run_id])) != files.parse_line(
                line
            ):
                merged.conflicts.append(run_id)
            elif run_id in known or run_id in added:
                merged.duplicates += 1
            else:
                _copy_attachments(Run.from_json(files.parse_line(line)), theirs, ours)
                added.add(run_id)
                lines.append(line)
                if len(lines) == _RECORDS_A_WRITE:
                    ours.ledger.append(b"\n".join(lines))
                    lines = []
        if lines:
            ours.ledger.append(b"\n".join(lines))
        said = set(ours.withdrawals([]))
        ours.withdraw(withdrawal for withdrawal in theirs.withdrawals([]) if withdrawal not in said)
        ours.remember(theirs.known_terms() | ours.known_terms())
    merged.added = len(added)
    return merged


def _copy_attachments(run: Run, theirs: Store, ours: Store) -> None:
    inside = theirs.results.resolve()
    for source, target in zip(theirs.paths_beside(run), ours.paths_beside(run), strict=True):
        # A link in someone else's folder could name any file of ours.
        if source.is_file() and not target.exists() and source.resolve().is_relative_to(inside):
            target.parent.mkdir(exist_ok=True)
            files.replace(target, source.read_bytes())
