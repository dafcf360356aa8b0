"""Keeping a server's queue drained, whatever happens to its judges."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable

from harness.common.text import plural
from harness.executors.executor import Executor
from harness.model.device_kind import kind_named
from harness.model.events import Step
from harness.model.job import Options
from harness.model.run import Run
from harness.service import wire
from harness.service.backend import Recorded
from harness.service.batches import reclaim_uploads
from harness.service.dispatch import Answered, Dispatcher, Judged
from harness.service.rejudge import versions_without_jobs
from harness.service.service import Service
from harness.service.uploads import queue_again, served_device, set_served_device, unsettled_jobs
from harness.store.queue import AGAIN, NO_BATCH, Job

_RESTART_AFTER_S = 10
_DURATIONS_KEPT = 50
_CANCELLED_KEPT = 1000
_LARGEST_ANSWER_BYTES = 100 << 20


class Drainer:
    """Runs in one thread. Others may call its public methods but `run`, and read its attributes."""

    def __init__(self, service: Service, options: Options) -> None:
        self._service = service
        self._queue = service.queue
        self._options = options
        self._executor: Executor | None = None
        self._stopped = threading.Event()
        self._note = service.listener
        service.listener = self._on_event
        self.on_recorded: Callable[[Run], None] = lambda run: None
        self.devices: dict[str, Job | None] = {}  # what each is judging
        self.steps: dict[str, str] = {}  # what is being done, by subject
        self.subjects: dict[int, str] = {}  # by the id of a running job
        self.durations_s: deque[float] = deque(maxlen=_DURATIONS_KEPT)
        self.ended_count = 0  # of jobs, so that those who wait for one know when to look
        self._cancelled: deque[int] = deque(maxlen=_CANCELLED_KEPT)
        # Kept here too, so that a page does not wait for the queue's commits to learn it.
        self.served_device = served_device(self._queue)
        self.problem = ""  # why nothing is being judged

    @property
    def is_paused(self) -> bool:
        return bool(self._queue.database.setting("paused"))

    def pause(self, paused: bool) -> None:
        """Stop judging, or go on. Uploads are still taken meanwhile, and wait."""
        self._queue.database.set("paused", paused)
        self.wake()

    def cancel(self, id: int) -> None:
        """Stop judging a job that the queue has as cancelled."""
        self._cancelled.append(id)
        self.wake()

    def step_of(self, id: int) -> str:
        """What is being done with a running job."""
        return self.steps.get(self.subjects.get(id, ""), "starting")

    def run(self) -> None:
        """Judge until stopped. A failure is raised only if no judge has ever started for these results."""
        device = self.served_device
        if device is None:
            self._executor = self._service.executor
        elif kind_named(device[1]).is_gpu and self._service.devices.name == "auto":
            # With a broken driver, `auto` would be the CPU, whose runs count on another board.
            self._service.devices = dataclasses.replace(self._service.devices, name=device[1])
        while not self._stopped.is_set():
            try:
                self._judge_on(self._service.executor)
            except Exception as error:  # such as a full disk, a broken driver, or a cluster that has gone
                self.problem = str(error)
                self.devices = {}
                self._note(f"Judging has stopped, and will be tried again; entries wait meanwhile: {error}")
                self._service.end_judges()
                self._stopped.wait(_RESTART_AFTER_S)

    def wake(self) -> None:
        if self._executor:
            self._executor.wake()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def _judge_on(self, executor: Executor) -> None:
        service = self._service
        self._executor = executor
        set_served_device(self._queue, executor.model, executor.kind)
        self.served_device = executor.model, executor.kind
        self._recover()
        self.problem = ""
        dispatcher = Dispatcher(
            service.competition,
            service.store.rules_file.read,
            self._queue,
            executor,
            self._note,
            self._options,
            self._take,
            is_wanted=lambda job: job.id not in self._cancelled,
            peek=lambda most: [] if self.is_paused else self._queue.next_in_turn(most),
        )
        self.devices = dict.fromkeys(executor.subjects())
        while not self._stopped.is_set():
            ended = dispatcher.step()
            if isinstance(ended, Judged):
                self.durations_s.append(ended.run.duration_s - ended.run.phases_s.get("waiting", 0))
                self.on_recorded(service.complete(*ended))
            elif isinstance(ended, Answered):
                self._queue.answer(ended.job, _answer(ended.result))
            self.ended_count += ended is not None
            running = dispatcher.running
            self.subjects = {job.id: subject for subject, job in running.items()}
            self.steps = {subject: text for subject, text in self.steps.items() if subject in running}
            self.devices = {place: running.get(subject) for place, subject in executor.subjects().items()}

    def _recover(self) -> None:
        """Put back what was running when judging last stopped, and what has no verdict that counts."""
        reclaim_uploads(self._queue)
        for job in self._queue.where("state = 'running' AND batch = ?", NO_BATCH):
            if not self._end_if_recorded(job):
                self._queue.update(job.id, state="waiting")
        unsettled = unsettled_jobs(self._service)
        local = versions_without_jobs(self._service, [*self._service.competition.tasks], only_unsettled=True)
        with self._queue.transaction():
            queue_again(self._queue, unsettled)
            for submission in local:
                self._queue.add(submission, "leaderboard", AGAIN)
        if unsettled or local:
            count = plural(len(unsettled) + len(local), "submission")
            self._note(f"Judging {count} again, for want of a verdict that counts.")

    def _take(self) -> Job | None:
        while not self.is_paused:
            job = self._queue.take(NO_BATCH)
            # In a backup, the records can be newer than the queue.
            if job is None or not self._end_if_recorded(job):
                return job
        return None

    def _end_if_recorded(self, job: Job) -> bool:
        runs = self._service.store.index.runs("id = ?", job.run_id)
        if runs:
            self._service.end_job(job, runs[0])
        return bool(runs)

    def _on_event(self, event: Step | str) -> None:
        if isinstance(event, str):
            self._note(event)
        else:
            self.steps[event.subject] = event.text


def _answer(result: object) -> bytes:
    """The fields that end a call's state; see server/calls.py."""
    if isinstance(result, Exception):
        return wire.dumps({"refused": str(result)})
    if isinstance(result, Recorded):
        result = dataclasses.replace(result, run=wire.without_secrets(result.run))
    answer = wire.dumps({"result": result})
    if len(answer) > _LARGEST_ANSWER_BYTES:
        problem = (
            f"the answer is over the server's limit of {_LARGEST_ANSWER_BYTES >> 20} MB; try one --shape"
        )
        return wire.dumps({"refused": problem})
    return answer
