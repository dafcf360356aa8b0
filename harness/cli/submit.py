"""`kernelrank submit`. It reads no competition, and imports no torch."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from harness.common.errors import MachineError, UsageError
from harness.model import bundle
from harness.model.error_map import ErrorMap
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.ranking.board import Board, Row
from harness.ranking.speed import Speed
from harness.service.client import Client, Unreachable
from harness.store.records import parse
from harness.submission.find import find_entries
from harness.submission.helpers import Helpers, owns_folder
from harness.submission.source import SIZE_LIMIT_BYTES, Unreadable, read_source
from harness.views.error_map import show_error_maps
from harness.views.progress import ProgressLine
from harness.views.result import show_run
from harness.views.table import TOP, render_boards
from harness.views.terminal import make_console, plain, print_indented

_POLL_S = 0.5
# How long a server may be away, as for a restart, before we stop following an entry.
_PATIENCE_S = 300


def execute(arguments: Namespace) -> int:
    client = Client(_required(arguments, "server"), _required(arguments, "token"))
    tasks = {task["task"]: task for task in client.get("tasks")}
    submissions = (arguments.root or Path.cwd()) / "submissions"
    files = find_entries([arguments.entry], [submissions], arguments.task, tasks)
    if len(files) > 1:
        raise UsageError(f"{arguments.entry} is {len(files)} entries; submit one at a time")
    file = Path(os.path.abspath(files[0]))
    task = arguments.task or next((name for name in reversed(file.parent.parts[-3:]) if name in tasks), "")
    provided = [name for it in tasks.values() for name in it["files"]]
    entry = client.submit(*_upload(file, provided, [*tasks]), task=task, mode=arguments.mode)
    if not arguments.no_wait:
        entry = _follow(client, entry)
    if not entry["run"]:
        if not arguments.no_wait:
            raise MachineError(f"entry {entry['id']} was {entry['message']}")
        if arguments.json:
            print(json.dumps(entry))
        else:
            make_console().print(plain(f"Submitted: {entry['url']}"))
        return 0
    run = parse(Run, json.dumps(entry["run"]).encode())
    board = client.get(f"boards/{run.task}", limit=TOP) if run.rankable else {"rows": []}
    if arguments.json:
        ranks = (row["rank"] for row in board["rows"] if (row["author"], row["sha256"]) == run.version[1::2])
        print(json.dumps(entry["run"] | {"rank": next(ranks, None), "url": entry["url"]}))
    else:
        _show(make_console(), entry, run, board)
    return run.verdict.exit_code


def _required(arguments: Namespace, name: str) -> str:
    variable = f"KERNELRANK_{name.upper()}"
    if not (value := (getattr(arguments, name) or os.environ.get(variable, "")).strip()):
        raise UsageError(f"give --{name}, or set {variable}; your sign-in link is SERVER/sign-in#TOKEN")
    return str(value)


def _upload(file: Path, provided: Sequence[str], tasks: Sequence[str]) -> tuple[str, bytes]:
    """An entry's name and content, with its helper files."""
    if file.suffix.lower() == ".zip":
        if file.stat().st_size > SIZE_LIMIT_BYTES:
            raise UsageError(f"{file.name} is over the server's limit of 1 MB")
        return file.name, file.read_bytes()
    try:
        source = read_source(file)
        helpers = Helpers(file, provided, owns_folder(file, tasks)).collect(source)
    except Unreadable as error:
        raise UsageError(f"{file.name} was not sent: {error}") from None
    is_named_by_folder = owns_folder(file, tasks) and (helpers or file.parent != Path.cwd())
    name = f"{file.parent.name}.py" if is_named_by_folder else file.name
    return name, bundle.join(source, helpers).encode()


def _follow(client: Client, entry: dict[str, Any]) -> dict[str, Any]:
    errors, heard_at, said = make_console(stderr=True), time.monotonic(), ""
    errors.print(
        plain(f"Submitted, and Ctrl-C leaves it in the queue: {entry['url']}", "dim"), soft_wrap=True
    )
    progress = ProgressLine(errors)
    try:
        while entry["state"] in ("waiting", "running") or (entry["run"] and entry["standing"] is None):
            if entry["message"] != said:
                progress.show(f"{entry['name']}: {(said := entry['message'])}")
            time.sleep(_POLL_S)
            try:
                entry, heard_at = client.get(f"entries/{entry['id']}"), time.monotonic()
            except Unreachable:
                if time.monotonic() - heard_at > _PATIENCE_S:
                    raise
                entry["message"] = "the server is away; the entry is safe, and we keep asking"
    finally:
        progress.clear()
    return entry


def _show(console: Console, entry: dict[str, Any], run: Run, board: dict[str, Any]) -> None:
    show_run(console, run, None, entry["standing"])
    if run.verdict is Verdict.WRONG:
        show_error_maps(console, parse(list[ErrorMap], json.dumps(entry["error_maps"]).encode()))
    print_indented(console, [plain(f"more: {entry['url']}", "dim")])
    if rows := tuple(_row(fields, run) for fields in board["rows"]):
        shown = Board(run.task, run.device, run.device_kind, rows)
        console.print("", render_boards([shown], console.width, lambda _, row: row.author == run.author))


def _row(fields: dict[str, Any], own: Run) -> Row:
    """A board takes its shapes from a row's run. Others' are private, and our own has the same shapes."""
    speed = Speed(*(fields[key] for key in Speed._fields)) if fields["limit"] else None
    known = {key: value for key, value in fields.items() if key in Row.__dataclass_fields__}
    known.setdefault("disturbed", False)  # which a server of release 0.1 does not send
    return Row(**known, speed=speed, bests=(), read_latest=lambda: own)
