"""`results/rules.json`: the rules of a served competition, kept with its results."""

import dataclasses
import json
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from harness.common import clock, files
from harness.common.errors import MachineError
from harness.model.rules import Rules
from harness.model.task_rules import TaskRules, Threshold
from harness.store.records import parse

_FORMAT = 1
# A file that is newer than this could change again, and keep the same time of change.
_SETTLING_S = 3
_TIMES = ("opens", "deadline", "freeze")


class RulesFile:
    """Reads and changes the rules. Without the file, they are the defaults."""

    def __init__(self, results: Path) -> None:
        self.path = results / "rules.json"
        self._lock = filelock.FileLock(results / ".rules.lock")
        self._reading = threading.Lock()
        self._content: bytes | None = None
        self._rules = Rules()
        self._settled: tuple[int, int] | None = None  # the inode and the time of change of what was read

    @property
    def exists(self) -> bool:
        return self._content is not None or self.path.exists()

    def read(self) -> Rules:
        """The rules as they are now. A file that was deleted since the last reading is written again."""
        with self._reading:
            try:
                status = self.path.stat()
                version = status.st_ino, status.st_ctime_ns
                if version == self._settled:
                    return self._rules
                is_settled = time.time() - status.st_ctime > _SETTLING_S
                content = self.path.read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                if self._content is not None:
                    files.replace(self.path, self._content)
                return self._rules
            if content != self._content:
                self._rules = self._parse(content)
                self._content = content
            self._settled = version if is_settled else None
            return self._rules

    def change(self, edit: Callable[[Rules], Rules]) -> None:
        """Replace the rules by what `edit` makes of them. Nobody else changes them meanwhile."""
        with self._lock:
            fields = {"format": _FORMAT} | dataclasses.asdict(edit(self.read()))
            content = json.dumps(fields, indent=1, default=datetime.isoformat).encode()
            self._parse(content)  # rules that cannot be read back would stop everything
            files.replace(self.path, content)
            self.read()

    def _parse(self, content: bytes) -> Rules:
        try:
            fields = json.loads(content)
            if fields.pop("format") != _FORMAT:
                raise MachineError(f"{self.path} was written by a later kernelrank; use that one")
            parse(Rules, content)  # which refuses a value of the wrong type
            return rules_from_json(fields)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise MachineError(f"{self.path} is damaged; restore it from a backup") from None


def rules_from_json(fields: dict[str, Any]) -> Rules:
    tasks = {}
    for task, own in fields.get("tasks", {}).items():
        thresholds = tuple(Threshold(**threshold) for threshold in own.get("thresholds", ()))
        tasks[task] = TaskRules(**_with_times(own, thresholds=thresholds))
    return Rules(**_with_times(fields, organisers=tuple(fields.get("organisers", ())), tasks=tasks))


def _with_times(fields: dict[str, Any], **parsed: Any) -> dict[str, Any]:
    times = {key: clock.read(fields[key]) for key in _TIMES if fields.get(key)}
    extensions = {author: clock.read(text) for author, text in fields.get("extensions", {}).items()}
    return {**fields, **times, **parsed, "extensions": extensions}
