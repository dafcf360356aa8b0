"""The output folder: `results/`, which only grows, and `leaderboard.csv`, which is made from it."""

import csv
import dataclasses
import functools
import hashlib
import io
import json
import math
import os
import statistics
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import filelock

from harness import clock, files
from harness.errors import MachineError, UsageError
from harness.model.error_map import ErrorMap
from harness.model.run import FORMAT, Attachments, Run, VersionKey, from_fields
from harness.model.terms import Terms, TermsByTask
from harness.store.withdrawal import Withdrawal, in_force
from harness.text import plural

if TYPE_CHECKING:
    from harness.store.index import Index
    from harness.store.ledger import Ledger

_MOST_COMPLAINTS = 5
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Records:
    index: "Index"
    withdrawn: frozenset[VersionKey]
    problems: list[str]  # one for each line that was skipped

    @property
    def complaints(self) -> list[str]:
        more = len(self.problems) - _MOST_COMPLAINTS
        return self.problems[:_MOST_COMPLAINTS] + [f"skipped {plural(more, 'more line')}"] * (more > 0)


class Store:
    def __init__(self, folder: Path, results: Path | None = None, read_only: bool = False) -> None:
        self._read_only = read_only
        self.folder = folder
        self.results = results or folder / "results"
        self.csv = folder / "leaderboard.csv"
        self.runs_file = self.results / "runs.jsonl"
        self._withdrawals = self.results / "withdrawals.jsonl"
        self._terms = self.results / "tasks.json"
        self._digests = self.results / "leaderboard.sha256"
        self.lock = filelock.FileLock(self.results / ".lock")

    @functools.cached_property
    def ledger(self) -> "Ledger":
        from harness.store.ledger import Ledger  # imports numpy, which must not hold up the fork server

        return Ledger(self.runs_file, trusts_index=not self._read_only)

    def reading(self) -> AbstractContextManager[object]:
        """The lock, where there is anything to lock and the right to."""
        return self.lock if self.exists and self.writable else nullcontext()

    @property
    def exists(self) -> bool:
        return self.runs_file.exists()

    def create(self) -> None:
        """Called before any judging, so that no run is made only to be lost."""
        try:
            self.results.mkdir(parents=True, exist_ok=True)
            with self.lock:
                self.runs_file.touch()
        except OSError as error:
            raise UsageError(
                f"cannot keep results in {self.folder}: {error.strerror}; use --out DIR"
            ) from None

    def log_path(self, run: Run) -> Path:
        return self.results / "runs" / f"{run.id}.log"

    def source(self, run: Run) -> str | None:
        """What was judged, if it is still there as it was."""
        path = self._source_path(run)
        content = path.read_bytes() if path.is_file() else b""
        return content.decode() if hashlib.sha256(content).hexdigest() == run.sha256 else None

    def paths_beside(self, run: Run) -> list[Path]:
        return [
            self._source_path(run),
            self.log_path(run),
            *(self._json_path(run, k) for k in ("samples", "errors")),
        ]

    def add(self, run: Run, attachments: Attachments) -> None:
        """The record goes last, so one that exists has its attachments."""
        maps = [*map(dataclasses.asdict, attachments.error_maps)]
        texts = attachments.source, attachments.log, _as_json(attachments.samples), _as_json(maps)
        try:
            with self.lock:
                for path, text in zip(self.paths_beside(run), texts, strict=True):
                    if text and not path.exists():
                        path.parent.mkdir(exist_ok=True)
                        files.replace(path, text.encode(errors="backslashreplace"))
                self.ledger.append(json.dumps(run.to_json()).encode())
        except OSError as error:
            lost = f"this run could not be recorded in {self.results}: {error.strerror}"
            raise MachineError(f"{lost}. Earlier records are whole") from None

    def attachments(self, run: Run) -> Attachments:
        """As much as is still there."""
        log = self.log_path(run)
        return Attachments(
            self.source(run) or "",
            log.read_bytes().decode(errors="replace") if log.is_file() else "",
            _from_json(self._json_path(run, "samples"), _samples),
            _from_json(self._json_path(run, "errors"), ErrorMap.from_json),
        )

    def withdraw(self, withdrawals: Iterable[Withdrawal]) -> None:
        if lines := [json.dumps({"format": FORMAT} | dataclasses.asdict(item)) for item in withdrawals]:
            with self.lock:
                files.append_line(self._withdrawals, "\n".join(lines).encode())

    def withdrawals(self, problems: list[str]) -> list[Withdrawal]:
        found, path = [], self._withdrawals
        for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
            try:
                if line.strip():
                    found.append(from_fields(Withdrawal, files.parse_line(line), "it"))
            except ValueError as error:
                problems.append(files.skipped(path, number, error))
        return found

    def read(self) -> Records:
        with self.reading():
            self.ledger.refresh(keep=self.writable)
            problems = [*self.ledger.problems]
            return Records(self.ledger.index, in_force(self.withdrawals(problems)), problems)

    def known_terms(self) -> dict[str, Terms]:
        """Of tasks from outside the competition, as they last were, so that their boards can be shown."""
        try:
            tasks = json.loads(self._terms.read_bytes())["tasks"]
            return {name: Terms.from_json(fields) for name, fields in tasks.items()}
        except (OSError, ValueError, TypeError, LookupError, AttributeError):
            return {}  # their runs are stale until the task is named again

    def remember(self, terms: TermsByTask) -> None:
        with self.lock:
            if (known := self.known_terms()) != (merged := known | dict(terms)):
                tasks = {name: own.to_json() for name, own in merged.items()}
                files.replace(self._terms, json.dumps({"format": FORMAT, "tasks": tasks}, indent=1).encode())

    def stamp(self) -> tuple[int, ...]:
        """Changes whenever the boards may have."""
        found = [path.stat() for path in (self.runs_file, self._withdrawals, self._terms) if path.exists()]
        return tuple(number for status in found for number in (status.st_size, status.st_mtime_ns))

    def write_csv(self, content: bytes, run_ids: Collection[str]) -> Path | None:
        """Call with the lock held. Returns a backup of the old file, if it held what no record does."""
        old = self.csv.read_bytes() if self.csv.exists() else b""
        if old == content:
            return None
        backup = None
        if old and not (self._wrote(old) and _ids_in(old) <= set(run_ids)):
            stamp = clock.now()[:-6].replace(":", "")
            backup = self.results / "backups" / f"leaderboard-{stamp}.csv"
            backup.parent.mkdir(exist_ok=True)
            files.replace(backup, old)
        # Both digests stand while the file is swapped, so a kill in between is not taken for an edit.
        files.replace(self._digests, _digest(old) + _digest(content))
        files.replace(self.csv, content)
        files.replace(self._digests, _digest(content))
        return backup

    @property
    def writable(self) -> bool:
        return not self._read_only and all(os.access(path, os.W_OK) for path in (self.folder, self.results))

    def _source_path(self, run: Run) -> Path:
        return self.results / "sources" / f"{run.sha256}.txt"

    def _json_path(self, run: Run, kind: str) -> Path:
        return self.log_path(run).with_suffix(f".{kind}.json")

    def _wrote(self, content: bytes) -> bool:
        return self._digests.exists() and _digest(content) in self._digests.read_bytes()


def _from_json(path: Path, parse: Callable[[Any], _Item]) -> list[_Item]:
    try:
        return [*map(parse, json.loads(path.read_bytes()))]
    except (OSError, ValueError, TypeError, LookupError):
        return []


def _samples(fields: Any) -> dict[str, Any]:
    if not (isinstance(fields["shape"], dict) and math.isfinite(statistics.fmean(fields["time_us"]))):
        raise ValueError("these are no samples")
    return dict(fields)


def _as_json(items: list[dict[str, Any]]) -> str:
    return json.dumps(items) if items else ""


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"\n"


def _ids_in(content: bytes) -> set[str]:
    return {row.get("run_id", "") for row in csv.DictReader(io.StringIO(content.decode(errors="replace")))}
