"""What crosses the network between a server and `RemoteService`. It is JSON, and never code."""

import base64
import dataclasses
import functools
import json
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

from harness.common.errors import UsageError
from harness.compat.notes import Notes
from harness.formats.starters import starters
from harness.launch.compile_only import Compiled
from harness.model.cause import Cause
from harness.model.run import Attachments, Run
from harness.model.task import Shape, Task
from harness.model.verdict import Failure, Verdict
from harness.ranking.board import Board, Row
from harness.ranking.placing import Placing
from harness.service.backend import Recorded
from harness.store.records import parse
from harness.tools.profiling.profile import Profile
from harness.tools.profiling.sanitize import Sanitized
from harness.tools.profiling.session import ToolOutcome

_Kind = TypeVar("_Kind")
# What anyone may know of a task. Its seeds and its hidden shapes are not among these.
_OF_A_TASK = (
    *("name", "description", "default", "generator", "reference", "check", "shapes", "tolerance"),
    *("tolerance_for", "full_range", "strict", "strong_check", "wider_dtype", "writable", "updates"),
    *("multiple_of", "ranking_by", "deadline", "run_limit_s", "build_limit_s"),
)


def dumps(value: object) -> bytes:
    return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Failure):
        return {"verdict": value.verdict, "reason": value.reason, "cause": value.cause}
    if isinstance(value, ToolOutcome):
        return {"sandbox": value.sandbox, "log": value.log}
    if isinstance(value, Notes | Run):
        return value.to_json()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, datetime):
        return value.isoformat()
    values = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: item for name, item in values.items() if not callable(item)}


def read(kind: type[_Kind], value: object) -> _Kind:
    """A dataclass, or a container of them, from its JSON."""
    try:
        return parse(kind, json.dumps(value).encode())
    except ValueError as error:
        raise UsageError(
            f"the server's answer cannot be read ({error}); use its release of kernelrank"
        ) from None


def _rebuilt(kind: type[_Kind], fields: Mapping[str, Any], **given: Any) -> _Kind:
    """A dataclass from its JSON, apart from the fields that are `given`."""
    hints = _hints(typing.cast(Any, kind))
    names = (fields.keys() & hints.keys()) - given.keys()
    return kind(**{name: read(hints[name], fields[name]) for name in names}, **given)


_hints = functools.cache(typing.get_type_hints)


@dataclass(frozen=True)
class _ServedFormat:
    """The `ProblemFormat` of a task that only a server has."""

    interface: str
    code: str
    file_names: Sequence[str]
    generator_module = ""
    seed_bits = 0
    entry_loader = ""

    def load(self, path: Path) -> None:
        return None

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return dict.fromkeys(self.file_names, b"")

    def fingerprinted_code(self, task: Task) -> object:
        return self.code

    def shown_code(self, task: Task) -> str:
        return self.code


def task_json(task: Task) -> dict[str, Any]:
    served = _ServedFormat(
        task.format.interface, task.format.shown_code(task), [*task.format.staged_files(task)]
    )
    fields = {name: getattr(task, name) for name in _OF_A_TASK}
    hidden_tests = dict.fromkeys(task.hidden_tests, ())
    return fields | {"format": served, "templates": starters(task), "hidden_tests": hidden_tests}


def read_task(fields: Mapping[str, Any], root: Path) -> Task:
    task = _rebuilt(Task, fields, format=read(_ServedFormat, fields["format"]), root=root, files={})
    if Path(task.name).name != task.name or task.name == "..":  # `new` makes a folder of it
        raise UsageError(f"the server has a task whose name, {task.name!r:.80}, is a path")
    return task


@dataclass(frozen=True)
class _ServedBoard(Board):
    """A board without its rows' runs, which are their authors' own."""

    given_shapes: Sequence[Shape] = ()
    given_ranking_by: str = "geom"
    given_row_count: int = 0

    @property
    def shapes(self) -> list[Shape]:
        return [*self.given_shapes]

    @property
    def ranking_by(self) -> str:
        return self.given_ranking_by

    @property
    def row_count(self) -> int:
        return self.given_row_count


def board_json(board: Board, rows: Sequence[Row]) -> dict[str, Any]:
    """A board with just these of its rows."""
    given = {
        "given_shapes": board.shapes,
        "given_ranking_by": board.ranking_by,
        "given_row_count": board.row_count,
    }
    return dict(_plain(board)) | {"rows": rows, "outdone": ()} | given


def read_board(fields: Mapping[str, Any]) -> Board:
    rows = tuple(map(_read_row, fields["rows"]))
    return _rebuilt(_ServedBoard, fields, rows=rows, house=tuple(map(_read_row, fields["house"])), outdone=())


def _read_row(fields: Mapping[str, Any]) -> Row:
    return _rebuilt(Row, fields, read_latest=_private_run)


def _private_run() -> Run:
    raise UsageError("a server does not send the runs of its boards")


def read_recorded(fields: Mapping[str, Any]) -> Recorded:
    placing = fields["placing"]
    if placing:
        placing = _rebuilt(Placing, placing, row=placing["row"] and _read_row(placing["row"]))
    return Recorded(
        read(Run, fields["run"]), read(Attachments, fields["attachments"]), placing, fields["url"]
    )


def read_tool_result(tool: str, result: Any) -> Any:
    if tool == "describe":
        return read(list[dict[str, Any]], result)
    if tool == "check":
        notes = Notes()
        notes.take(result["notes"])
        return _rebuilt(Compiled, result, notes=notes)
    said = result["failure"]
    failure = said and Failure(Verdict(said["verdict"]), said["reason"], Cause(said["cause"]))
    outcome = ToolOutcome(Path(), failure, result["outcome"]["sandbox"], result["outcome"]["log"])
    if tool == "profile":
        return _rebuilt(
            Profile, result, outcome=outcome, failure=failure, file=base64.b64decode(result["file"])
        )
    return _rebuilt(Sanitized, result, outcome=outcome, failure=failure)


def without_secrets(run: Run) -> Run:
    """From the fingerprint, a task's hidden shapes could be found by trying them all."""
    return dataclasses.replace(run, fingerprint="")
