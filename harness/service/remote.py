"""The service of a server, as seen from another machine."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.common.errors import GaveUp, MachineError, UsageError
from harness.common.text import some
from harness.formats.kernelbench.format import KernelBenchFormat
from harness.model.competition import Competition
from harness.model.events import Listener, Step
from harness.model.job import ASKED_OF_A_SERVER, Options
from harness.model.refusal import Refusal
from harness.model.run import Run
from harness.model.submission import EntryKey, Submission
from harness.model.tool_call import ToolCall
from harness.ranking.board import Board
from harness.ranking.standing import Standing
from harness.service import wire
from harness.service.backend import STORED, Recorded
from harness.service.client import Busy, Client, Unreachable, token_for
from harness.store.history import EntryLookup, NotRecorded, versions_of

# How long a server may be away, as for a restart, before we give up.
_PATIENCE_S = 300
_RETRY_S = 0.5
# The longest that one question about a call is held open. A cancelled call is noticed within this time.
_WAIT_S = 1
_BOARDS_EVERY_S = 2
_NOT_FOUND = 404
_Json = dict[str, Any]
# The name and the state of each call that was sent, and is yet to be followed.
_Sent = deque[tuple[str, _Json]]


class NotJudged(MachineError):
    """The server ended a call without a result."""


class _Unwanted(Exception):
    """The caller has stopped waiting."""


def _always() -> bool:
    return True


class RemoteService:
    """The `Backend` that a server is. Its methods may be called from any thread."""

    def __init__(self, server: str, token: str | None, home: Path, out: Path, listener: Listener) -> None:
        self.listener = listener
        self.reports_folder = out / "results" / "profiles"
        self._client = Client(server, token_for(server, token))
        self._boards_stamp: tuple[float, object] = (0, None)
        while True:
            try:
                about = self._client.get("competition")
                break
            except Busy as busy:
                listener(Step("kernelrank", str(busy)))
                time.sleep(_RETRY_S)
        self.model: str = about["device"]
        self.kind: str = about["device_kind"]
        self.author: str = about["author"]
        tasks = [wire.read_task(fields, home) for fields in about["tasks"]]
        self.competition = Competition(home, {task.name: task for task in tasks}, {})

    @property
    def address(self) -> str:
        return self._client.server

    def close(self) -> None:
        self._client.close()

    def judge(
        self,
        submissions: Sequence[Submission],
        options: Options,
        in_order: bool = True,
        command: object | None = None,
    ) -> Iterator[Recorded]:
        return self._judge_all([self._call(None, it, options) for it in submissions], deque())

    def try_out(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        calls = [self._call(None, it, options) | {"is_recorded": False} for it in submissions]
        sent: _Sent = deque()
        try:
            for answer in self._judge_all(calls, sent):
                yield answer.run
        finally:
            for _, state in reversed(sent):  # the last first, so that none starts meanwhile
                self._cancel(state)

    def _judge_all(self, calls: Sequence[_Json], sent: _Sent) -> Iterator[Recorded]:
        """Send as many as the server takes at a time, and yield their runs in the order given."""
        lost = []

        def oldest() -> Iterator[Recorded]:
            name, state = sent.popleft()
            try:
                yield wire.read_recorded(self._follow(name, state, _always))
            except NotJudged as error:
                self.listener(f"{name} was {error}")
                lost.append(name)

        try:
            for call in calls:
                while True:
                    try:
                        sent.append((call["name"], self._send(call, _always, waits_for_room=not sent)))
                        break
                    except Busy:
                        yield from oldest()
        except Refusal:
            while sent:
                yield from oldest()
            raise
        while sent:
            yield from oldest()
        if lost:
            raise GaveUp(f"the server gave no verdict for {some(lost)}")

    def send(self, submission: Submission, options: Options) -> _Json:
        """Have a submission judged, without waiting. Returns the upload as the JSON API shows it."""
        state = self._send(self._call(None, submission, options), _always)
        return dict(self._get(f"entries/{state['id']}"))

    def run(
        self,
        submission: Submission,
        options: Options,
        is_wanted: Callable[[], bool],
        on_sent: Callable[[], None],
    ) -> Recorded | None:
        """Have one submission judged. Once `is_wanted` denies it, it is cancelled, and None is returned."""
        with suppress(_Unwanted):
            state = self._send(self._call(None, submission, options), is_wanted)
            on_sent()
            return wire.read_recorded(self._follow(submission.name, state, is_wanted))
        return None

    def use_tool(self, call: ToolCall, submission: Submission, options: Options) -> Any:
        state = self._send(self._call(call, submission, options), _always)
        return wire.read_tool_result(call.tool, self._follow(submission.name, state, _always))

    def entries(self) -> list[EntryKey]:
        uploads = self._get("entries", limit=100_000)
        return [*{(it["task"], it["author"], it["name"]): None for it in uploads if it["verdict"]}]

    def find(self, reference: str | None, task: str | None, author: str | None) -> EntryLookup:
        query = {"entry": reference, "task": task, "author": author}
        try:
            found = self._get("runs", **{name: value for name, value in query.items() if value is not None})
        except Refusal as refusal:
            raise NotRecorded(str(refusal)) if refusal.status == _NOT_FOUND else refusal from None
        runs = wire.read(list[Run], found["runs"])
        [named] = [run for run in runs if run.id == found["id"]]
        return EntryLookup(versions_of(runs), named, found["whole_entry"])

    def recorded(self, run: Run) -> Recorded:
        return wire.read_recorded(self._get(f"runs/{run.id}"))

    def standings(self, found: EntryLookup) -> list[Standing]:
        return wire.read(list[Standing], self._get(f"runs/{found.run.id}/history"))

    def stored(self, run: Run) -> Submission | None:
        source = self.recorded(run).attachments.source
        task = self.competition.task(run.task)
        if not source:
            return None
        return Submission(run.submission, run.author, run.path, task, STORED, source, "", run.submitted_at)

    def shown_boards(self, top: int | None) -> list[Board]:
        return [*map(wire.read_board, self._get("boards", **({"top": top} if top else {})))]

    def stamp(self) -> object:
        asked_at, stamp = self._boards_stamp
        if time.monotonic() - asked_at > _BOARDS_EVERY_S:
            with suppress(Unreachable):
                stamp = self._client.get("boards", top=20)
            self._boards_stamp = time.monotonic(), stamp
        return stamp

    def is_late(self, entry: EntryKey, submitted_at: str) -> bool:
        return False  # a server goes by when an upload reaches it

    def _call(self, tool: ToolCall | None, submission: Submission, options: Options) -> _Json:
        """A call has a key of its own, so that sending it twice makes one job."""
        task = submission.task
        is_own_problem = isinstance(task.format, KernelBenchFormat)
        return {
            "key": secrets.token_hex(16),
            "tool": tool and tool.tool,
            "setting": tool.setting if tool else "",
            "task": "" if is_own_problem else task.name,
            "problem": task.format.shown_code(task) if is_own_problem else None,
            "task_from": submission.task_from,
            "name": submission.name,
            "path": submission.path,
            "source": submission.source,
            "unreadable": submission.problem,
            "options": {name: getattr(options, name) for name in ASKED_OF_A_SERVER},
        }

    def _send(self, call: _Json, is_wanted: Callable[[], bool], waits_for_room: bool = True) -> _Json:
        while is_wanted():
            try:
                return dict(
                    self._patiently(call["name"], lambda: self._client.post("calls", call), is_wanted)
                )
            except Busy as busy:
                if not waits_for_room:
                    raise
                self.listener(Step(call["name"], "waiting for room in the server's queue"))
                time.sleep(busy.retry_after_s)
        raise _Unwanted

    def _follow(self, name: str, state: _Json, is_wanted: Callable[[], bool]) -> Any:
        """Report a call's progress until it is over, and return its result."""
        path = f"calls/{state['id']}"
        try:
            while not state["is_over"]:
                self.listener(Step(name, state["message"].removeprefix("running: ")))
                query = {"since": state["message"], "wait_s": _WAIT_S}
                state = self._patiently(name, lambda query=query: self._client.get(path, **query), is_wanted)  # type: ignore[misc]
        except _Unwanted:
            self._cancel(state)
            raise
        if state["refused"]:
            raise UsageError(state["refused"])
        if state["result"] is None:
            raise NotJudged(state["message"])
        return state["result"]

    def _cancel(self, state: _Json) -> None:
        with suppress(UsageError, MachineError):  # it has just ended, or must be judged to its end
            self._client.delete(f"calls/{state['id']}")

    def _get(self, path: str, **query: Any) -> Any:
        return self._patiently("kernelrank", lambda: self._client.get(path, **query), _always)

    def _patiently(self, subject: str, ask: Callable[[], Any], is_wanted: Callable[[], bool]) -> Any:
        """Ask until the server answers. It was there when we began, so it is likely to come back."""
        deadline = time.monotonic() + _PATIENCE_S
        while is_wanted():
            try:
                return ask()
            except Unreachable as error:
                if time.monotonic() > deadline:
                    raise
                self.listener(Step(subject, f"nothing is lost, and we keep asking: {error}"))
                time.sleep(_RETRY_S)
        raise _Unwanted
