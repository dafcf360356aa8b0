"""The output folder: `results/`, which only grows, and `leaderboard.csv`, which is made from it."""

import csv
import dataclasses
import hashlib
import io
import json
import math
import os
import statistics
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import filelock

from harness import clock
from harness.errors import UsageError
from harness.store import files
from harness.store.error_map import ErrorMap
from harness.store.run import FORMAT, Attachments, Run, VersionKey, from_fields
from harness.store.withdrawal import Withdrawal, in_force

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Records:
    runs: list[Run]
    withdrawn: frozenset[VersionKey]
    problems: list[str]  # one for each line that was skipped


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results = folder / "results"
        self.csv = folder / "leaderboard.csv"
        self._runs = self.results / "runs.jsonl"
        self._withdrawals = self.results / "withdrawals.jsonl"
        self._digests = self.results / "leaderboard.sha256"
        self.lock = filelock.FileLock(self.results / ".lock")

    @property
    def exists(self) -> bool:
        return self._runs.exists()

    def create(self) -> None:
        """Called before any judging, so that no run is made only to be lost."""
        try:
            self.results.mkdir(parents=True, exist_ok=True)
            with self.lock:
                self._runs.touch()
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

    def add(self, run: Run, attachments: Attachments) -> None:
        """The record goes last, so one that exists has its attachments."""
        beside = {
            self._source_path(run): attachments.source,
            self.log_path(run): attachments.log,
            self._json_path(run, "samples"): _as_json(attachments.samples),
            self._json_path(run, "errors"): _as_json([*map(dataclasses.asdict, attachments.error_maps)]),
        }
        with self.lock:
            for path, text in beside.items():
                if text and not path.exists():
                    path.parent.mkdir(exist_ok=True)
                    files.replace(path, text.encode(errors="backslashreplace"))
            files.append_line(self._runs, json.dumps(run.to_json()).encode())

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
        lines = [json.dumps({"format": FORMAT} | dataclasses.asdict(item)) for item in withdrawals]
        with self.lock:
            files.append_line(self._withdrawals, "\n".join(lines).encode())

    def read(self) -> Records:
        problems: list[str] = []
        runs = _read_lines(self._runs, Run.from_json, problems)
        withdrawals = _read_lines(
            self._withdrawals, lambda line: from_fields(Withdrawal, line, "it"), problems
        )
        return Records(runs, in_force(withdrawals), problems)

    def stamp(self) -> tuple[int, ...]:
        """Changes whenever the boards may have."""
        return tuple(path.stat().st_size for path in (self._runs, self._withdrawals) if path.exists())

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
        return os.access(self.folder, os.W_OK) and os.access(self.results, os.W_OK)

    def _source_path(self, run: Run) -> Path:
        return self.results / "sources" / f"{run.sha256}.txt"

    def _json_path(self, run: Run, kind: str) -> Path:
        return self.log_path(run).with_suffix(f".{kind}.json")

    def _wrote(self, content: bytes) -> bool:
        return self._digests.exists() and _digest(content) in self._digests.read_bytes()


def _read_lines(path: Path, parse: Callable[[Any], _Item], problems: list[str]) -> list[_Item]:
    items = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            if line.strip():
                items.append(parse(json.loads(line)))
        except ValueError as error:
            cause = "it is torn or not JSON" if isinstance(error, json.JSONDecodeError) else error
            problems.append(f"skipped line {number} of results/{path.name}: {cause}")
    return items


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
