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
# How long a server may be away, as for a restart, before we stop following a job.
_PATIENCE_S = 300


def execute(arguments: Namespace) -> int:
    client = Client(_required(arguments, "server"), _required(arguments, "token"))
    tasks = {task["task"]: task for task in client.get("tasks")}
    file = _entry_file(arguments, tasks)
    task = arguments.task or _task_by_folder(file, tasks)
    provided = [name for served in tasks.values() for name in served["files"]]
    name, content = _upload(file, provided, list(tasks))
    job = client.submit(name, content, task=task, mode=arguments.mode)
    if not arguments.no_wait:
        job = _follow(client, job)
    if not job["run"]:
        if not arguments.no_wait:
            raise MachineError(f"entry {job['id']} was {job['message']}")
        if arguments.json:
            print(json.dumps(job))
        else:
            make_console().print(plain(f"Submitted: {job['url']}"))
        return 0
    run = parse(Run, json.dumps(job["run"]).encode())
    board = client.get(f"boards/{run.task}", limit=TOP) if run.rankable else {"rows": []}
    if arguments.json:
        print(json.dumps(job["run"] | {"rank": _rank_of(run, board), "url": job["url"]}))
    else:
        _show(make_console(), job, run, board)
    return run.verdict.exit_code


def _entry_file(arguments: Namespace, tasks: dict[str, Any]) -> Path:
    """The absolute path of the one entry that the command names."""
    folder = (arguments.root or Path.cwd()) / "submissions"
    files = find_entries([arguments.entry], [folder], arguments.task, tasks)
    if len(files) > 1:
        raise UsageError(f"{arguments.entry} is {len(files)} entries; submit one at a time")
    return Path(os.path.abspath(files[0]))


def _task_by_folder(file: Path, tasks: dict[str, Any]) -> str:
    """The nearest of the three folders above a file that is named for a task. It is empty if none is."""
    for folder in reversed(file.parent.parts[-3:]):
        if folder in tasks:
            return folder
    return ""


def _rank_of(run: Run, board: dict[str, Any]) -> int | None:
    for row in board["rows"]:
        if row["author"] == run.author and row["sha256"] == run.sha256:
            rank: int = row["rank"]
            return rank
    return None


def _required(arguments: Namespace, name: str) -> str:
    """The value of a flag, or else of its environment variable."""
    variable = f"KERNELRANK_{name.upper()}"
    given: str = getattr(arguments, name) or os.environ.get(variable, "")
    if not given.strip():
        raise UsageError(f"give --{name}, or set {variable}; your sign-in link is SERVER/sign-in#TOKEN")
    return given.strip()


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


def _follow(client: Client, job: dict[str, Any]) -> dict[str, Any]:
    """Show a job's progress until it has ended, and return it as it then is."""
    errors = make_console(stderr=True)
    heard_at = time.monotonic()
    shown_message = ""
    errors.print(plain(f"Submitted, and Ctrl-C leaves it in the queue: {job['url']}", "dim"), soft_wrap=True)
    progress = ProgressLine(errors)
    try:
        while _is_pending(job):
            if job["message"] != shown_message:
                shown_message = job["message"]
                progress.show(f"{job['name']}: {shown_message}")
            time.sleep(_POLL_S)
            try:
                job = client.get(f"entries/{job['id']}")
                heard_at = time.monotonic()
            except Unreachable:
                if time.monotonic() - heard_at > _PATIENCE_S:
                    raise
                job["message"] = "the server is away; the entry is safe, and we keep asking"
    finally:
        progress.clear()
    return job


def _is_pending(job: dict[str, Any]) -> bool:
    """Whether a job has yet to be judged, or its run has yet to reach the board."""
    if job["state"] in ("waiting", "running"):
        return True
    return bool(job["run"]) and job["standing"] is None


def _show(console: Console, job: dict[str, Any], run: Run, board: dict[str, Any]) -> None:
    show_run(console, run, None, job["standing"])
    if run.verdict is Verdict.WRONG:
        show_error_maps(console, parse(list[ErrorMap], json.dumps(job["error_maps"]).encode()))
    print_indented(console, [plain(f"more: {job['url']}", "dim")])
    rows = tuple(_row(fields, run) for fields in board["rows"])
    if rows:
        shown = Board(run.task, run.device, run.device_kind, rows)
        console.print("", render_boards([shown], console.width, lambda _, row: row.author == run.author))


def _row(fields: dict[str, Any], own: Run) -> Row:
    """Make a `Row` from the server's JSON.

    A board takes its shapes from a row's run. Others' runs are private, and our own has the same shapes.
    """
    speed = Speed(*(fields[key] for key in Speed._fields)) if fields["limit"] else None
    known = {key: value for key, value in fields.items() if key in Row.__dataclass_fields__}
    known.setdefault("disturbed", False)  # which a server of release 0.1 does not send
    return Row(**known, speed=speed, bests=(), read_latest=lambda: own)
