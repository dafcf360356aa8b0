"""Feeding a server's queue to the judges, and recording each entry exactly once."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from harness.executors.executor import Executor
from harness.executors.request import Request
from harness.hosting.database import Database
from harness.hosting.queue import Entry, Queue
from harness.model.events import Step
from harness.model.job import Options
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.service.hosted.stale import queue_stale_versions
from harness.service.service import Service

TRIES = 3
PAUSED, DEVICE_MODEL, DEVICE_KIND = "paused", "device_model", "device_kind"
_RESTART_AFTER_S = 10
_DURATIONS_KEPT = 50


class Dispatcher:
    """Runs in one thread. Others may call `wake` and `stop`, and read its public attributes."""

    def __init__(self, service: Service, database: Database, options: Options) -> None:
        self._service, self._database, self._options = service, database, options
        self._queue = Queue(database)
        self._executor: Executor | None = None
        self._running: dict[str, Entry] = {}  # by the subject of its request
        self._stopped = threading.Event()
        self._note, service.listener = service.listener, self._on_event
        self.on_recorded: Callable[[Run], None] = lambda run: None
        self.devices: dict[str, Entry | None] = {}  # what each is judging
        self.steps: dict[int, str] = {}  # by the id of a running entry
        self.durations_s: deque[float] = deque(maxlen=_DURATIONS_KEPT)
        self.problem = ""  # why nothing is being judged

    def run(self) -> None:
        """Judge until stopped. Only a failure to start the first judges is raised."""
        self._executor = self._service.executor
        while not self._stopped.is_set():
            try:
                self._judge_on(self._service.executor)
            except Exception as error:  # such as a full disk, or a cluster that has gone
                self.problem, self.devices = str(error), {}
                self._note(f"Judging has stopped, and will be tried again; entries wait meanwhile: {error}")
                self._service.close()
                self._stopped.wait(_RESTART_AFTER_S)

    def wake(self) -> None:
        if self._executor:
            self._executor.wake()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def _judge_on(self, executor: Executor) -> None:
        self._executor = executor
        with self._database.transaction():
            self._database.set(DEVICE_MODEL, executor.model)
            self._database.set(DEVICE_KIND, executor.kind)
        self._recover()
        queue_stale_versions(self._service, self._database, executor.model)
        self.problem = ""
        while not self._stopped.is_set():
            request, outcome = executor.step(self._take)
            if request:
                self._settle(self._running.pop(request.subject), outcome)
            self.devices = {place: self._running.get(it) for place, it in executor.subjects().items()}

    def _recover(self) -> None:
        """Settle the entries that were running when judging last stopped."""
        self._running.clear()
        for entry in self._queue.where("state = 'running'"):
            if not self._finish_if_recorded(entry):
                self._queue.put_back(entry, entry.tries)

    def _finish_if_recorded(self, entry: Entry) -> bool:
        if runs := self._service.store.index.runs("id = ?", entry.run_id):
            self._queue.finish(entry, runs[0])
        return bool(runs)

    def _take(self) -> Request | None:
        while not self._database.setting(PAUSED) and (entry := self._queue.take()):
            if self._finish_if_recorded(entry):  # as in a backup, whose records are newer than its queue
                continue
            if task := self._service.competition.tasks.get(entry.task):
                options = dataclasses.replace(self._options, mode=entry.mode)
                self._running[str(entry.id)] = entry
                arguments = self._queue.submission(entry, task), options
                return Request(str(entry.id), "judge", arguments, options.patience_s(task))
            self._queue.give_up(entry, f"the server no longer has the task {entry.task}")
        return None

    def _settle(self, entry: Entry, outcome: Any) -> None:
        self.steps.pop(entry.id, None)
        if isinstance(outcome, Exception):
            run, our_fault = None, f"its judge was lost: {outcome}"
        else:
            run, attachments = outcome
            self.durations_s.append(run.duration_s)
            our_fault = run.reason if run.verdict is Verdict.HARNESS_ERROR else run.rankable and run.disturbed
        if our_fault and entry.tries + 1 < TRIES:
            self._queue.put_back(entry, entry.tries + 1, our_fault)
            self._note(f"No verdict on entry {entry.id} ({our_fault}); doing it again.")
        elif run is None:
            self._queue.give_up(entry, our_fault)
        else:
            self._service.add(run := dataclasses.replace(run, id=entry.run_id), attachments)
            self._queue.finish(entry, run)
            self.on_recorded(run)

    def _on_event(self, event: Step | str) -> None:
        if isinstance(event, str):
            self._note(event)
        elif entry := self._running.get(event.subject):
            self.steps[entry.id] = event.text
