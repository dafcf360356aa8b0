"""The output folder: `results/`, which only grows, and `leaderboard.csv`, which is made from it."""

import csv
import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock

from harness.common import clock, files
from harness.common.errors import MachineError, UsageError
from harness.model.error_map import ErrorMap
from harness.model.rules import Rules
from harness.model.run import FORMAT, Attachments, Run
from harness.model.task_version import TaskVersion, TaskVersions
from harness.store.database import require_intact
from harness.store.index import Index
from harness.store.queue import FILE_NAME as QUEUE_FILE
from harness.store.queue import Queue
from harness.store.records import parse
from harness.store.rules_file import RulesFile
from harness.store.withdrawal import Withdrawal

_Item = TypeVar("_Item")


class Store:
    """Reads and writes an output folder. Several processes may use one at a time."""

    def __init__(self, folder: Path, results: Path | None = None) -> None:
        self.folder = folder
        self.results = results or folder / "results"
        self.csv = folder / "leaderboard.csv"
        self.runs_file = self.results / "runs.jsonl"
        self.shared = self.results / "shared"  # see shared_runs.py
        self._withdrawals = self.results / "withdrawals.jsonl"
        self.accounts_file = self.results / "server" / "server.sqlite"
        self.rules_file = RulesFile(self.results)
        self._tasks_file = self.results / "tasks.json"
        self._known: tuple[bytes, dict[str, TaskVersion]] = (b"", {})
        self._digests = self.results / "leaderboard.sha256"
        self.lock = filelock.FileLock(self.results / ".lock")
        self.index = Index(self.runs_file, self.reading)

    def reading(self) -> AbstractContextManager[object]:
        """The lock to read under; none if there is nothing to lock, or no right to."""
        return self.lock if self.writable else nullcontext()

    @property
    def exists(self) -> bool:
        return self.runs_file.exists()

    @property
    def was_used(self) -> bool:
        """Whether a board was ever written from this folder, or a run recorded in it."""
        return self._digests.exists() or any((self.results / "sources").glob(f"{'?' * 64}.txt"))

    @property
    def is_served(self) -> bool:
        """Whether these are the results of a competition that people submit to, and so private."""
        return self.rules_file.exists

    @property
    def rules(self) -> Rules:
        return self.rules_file.read()

    def open_queue(self) -> Queue:
        if self.is_served:
            require_intact(self.results / QUEUE_FILE)
        return Queue(self.results)

    def create(self) -> None:
        """Make the folder. Called before any judging, so that no run is made only to be lost."""
        try:
            self.results.mkdir(parents=True, exist_ok=True)
            with self.lock:
                self.runs_file.touch()
        except OSError as error:
            problem = f"cannot keep results in {self.folder}: {error.strerror}"
            raise UsageError(f"{problem}; use --out DIR") from None

    def log_path(self, run: Run) -> Path:
        return self.results / "runs" / f"{run.id}.log"

    def source(self, sha256: str) -> str | None:
        """A version's source, if it is still there as it was."""
        path = self._source_path(sha256)
        content = path.read_bytes() if path.is_file() else b""
        for form in (content, _with_lf(content)):
            if hashlib.sha256(form).hexdigest() == sha256:
                return form.decode()
        return None

    def keep_source(self, sha256: str, source: str) -> None:
        """Store a source. A stored copy that was damaged is mended."""
        if source and self.source(sha256) is None:
            files.replace(self._source_path(sha256), source.encode())

    def paths_beside(self, run: Run) -> list[Path]:
        """Where a run's log, samples and error maps are kept."""
        return [self.log_path(run).with_suffix(end) for end in (".log", ".samples.json", ".errors.json")]

    def add(self, run: Run, attachments: Attachments) -> None:
        """Record a run. The record is written last, so one that exists has its attachments."""
        lists = attachments.samples, [*map(dataclasses.asdict, attachments.error_maps)]
        texts = attachments.log, *(json.dumps(items) if items else "" for items in lists)
        try:
            self.keep_source(run.sha256, attachments.source)
            for path, text in zip(self.paths_beside(run), texts, strict=True):
                if text:
                    files.replace(path, text.encode(errors="backslashreplace"))
            self.index.append(json.dumps(run.to_json()).encode())
        except OSError as error:
            lost = f"this run could not be recorded in {error.filename}: {error.strerror}"
            raise MachineError(f"{lost}. Earlier records are whole") from None

    def attachments(self, run: Run) -> Attachments:
        """What is kept beside a record, as far as it is still there and sound."""
        log, samples, errors = self.paths_beside(run)
        return Attachments(
            self.source(run.sha256) or "",
            log.read_bytes().decode(errors="replace") if log.is_file() else "",
            [item for item in _read_list(samples, list[dict[str, Any]]) if _are_samples(item)],
            _read_list(errors, list[ErrorMap]),
        )

    def withdraw(self, withdrawals: Iterable[Withdrawal]) -> None:
        lines = [json.dumps({"format": FORMAT} | dataclasses.asdict(item)) for item in withdrawals]
        if lines:
            with self.lock:
                files.append_line(self._withdrawals, "\n".join(lines).encode())

    def withdrawals(self, problems: list[str] | None = None) -> list[Withdrawal]:
        """Every withdrawal, in the order of recording. Bad lines are described in `problems`."""
        found = []
        path = self._withdrawals
        for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
            try:
                if line.strip():
                    found.append(parse(Withdrawal, line))
            except ValueError as error:
                if problems is not None:
                    problems.append(f"skipped line {number} of results/{path.name}: {error}")
        return found

    def problems(self) -> list[str]:
        """A description of each line that had to be skipped."""
        problems = [text for (text,) in self.index.query("SELECT text FROM problems")]
        self.withdrawals(problems)
        return problems

    def known_task_versions(self) -> TaskVersions:
        """The versions of external problems as they last were, so that their boards can be shown."""
        try:
            content = self._tasks_file.read_bytes()
            if content != self._known[0]:
                tasks = json.loads(content)["tasks"]
                self._known = content, {name: TaskVersion.from_json(fields) for name, fields in tasks.items()}
        except (OSError, ValueError, TypeError, LookupError, AttributeError):
            return {}  # their runs are stale until the task is named again
        return self._known[1]

    def remember(self, task_versions: TaskVersions) -> None:
        """Keep these for `known_task_versions`."""
        with self.lock:
            known = self.known_task_versions()
            if any(known.get(name) != version for name, version in task_versions.items()):
                tasks = {name: version.to_json() for name, version in {**known, **task_versions}.items()}
                files.replace(
                    self._tasks_file, json.dumps({"format": FORMAT, "tasks": tasks}, indent=1).encode()
                )

    def stamp(self) -> tuple[int, ...]:
        """A value that changes whenever the boards may have."""
        paths = self.runs_file, self._withdrawals, self._tasks_file, self.rules_file.path
        found = [path.stat() for path in paths if path.exists()]
        return tuple(number for status in found for number in (status.st_size, status.st_mtime_ns))

    def write_csv(self, content: bytes) -> Path | None:
        """Replace leaderboard.csv, with the lock held. Returns a backup, if it held what no record does."""
        old = _with_lf(self.csv.read_bytes()) if self.csv.exists() else b""
        if old == content:
            return None
        backup = None
        sql = "SELECT 1 FROM json_each(?) WHERE value NOT IN (SELECT id FROM runs)"
        is_ours = self._digests.exists() and _digest(old) in _with_lf(self._digests.read_bytes())
        if old and (not is_ours or self.index.query(sql, json.dumps(_ids_in(old)))):
            backup = self.results / "backups" / f"leaderboard-{clock.now()[:-6].replace(':', '')}.csv"
            files.replace(backup, old)
        # Both digests stand while the file is swapped, so a kill in between is not taken for an edit.
        files.replace(self._digests, _digest(old) + _digest(content))
        files.replace(self.csv, content)
        files.replace(self._digests, _digest(content))
        return backup

    @property
    def writable(self) -> bool:
        return self.exists and self.can_be_written

    @property
    def can_be_written(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.folder, self.results))

    def _source_path(self, sha256: str) -> Path:
        return self.results / "sources" / f"{sha256}.txt"


def _read_list(path: Path, kind: type[list[_Item]]) -> list[_Item]:
    with suppress(OSError, ValueError):
        return parse(kind, path.read_bytes())
    return []


def _are_samples(fields: dict[str, Any]) -> bool:
    with suppress(LookupError, TypeError):
        return isinstance(fields["shape"], dict) and 0 < sum(fields["time_us"]) < 1e100
    return False


def _with_lf(content: bytes) -> bytes:
    """Undo what git's `core.autocrlf` does to a file."""
    return content.replace(b"\r\n", b"\n")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"\n"


def _ids_in(content: bytes) -> list[str]:
    return [row.get("run_id", "") for row in csv.DictReader(io.StringIO(content.decode(errors="replace")))]
