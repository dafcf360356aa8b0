"""Judging for callers in many threads, each of whom waits for one run and may stop waiting."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from harness.common.errors import GaveUp, MachineError, UsageError
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission, VersionKey
from harness.service.service import Service
from harness.store.scratch import ScratchStores

# Enough to keep eight builds going, twice over.
BATCH_SIZE = 16
CLOSED = "this judge is closed"


@dataclass(eq=False)
class Call:
    """A submission that someone waits for. Its future is never marked as running, so it can be cancelled."""

    submission: Submission
    options: Options
    future: "Future[Run]" = field(default_factory=Future)

    @property
    def version(self) -> VersionKey:
        return *self.submission.row, self.submission.sha256

    def end(self, outcome: Run | Exception) -> None:
        with suppress(InvalidStateError):  # it was cancelled
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class Calls:
    """Gathers the calls that wait into batches, so that they are built side by side and use every device."""

    def __init__(self, service: Service, scratch: ScratchStores | None) -> None:
        self._service = service
        self._scratch = scratch
        self._executor = service.executor
        self._most = BATCH_SIZE * len(self._executor.subjects())
        self._turn = threading.Lock()  # at the service
        self._changed = threading.Condition()
        self._waiting: list[Call] = []
        self._batch: list[Call] = []
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, submissions: Sequence[Submission], options: Options) -> "list[Future[Run]]":
        """Have submissions judged. Cancelling a future ends its run."""
        calls = [Call(submission, options) for submission in submissions]
        for call in calls:
            call.future.add_done_callback(
                lambda future: self._executor.wake() if future.cancelled() else None
            )
        with self._changed:
            self.require_open()
            self._waiting += calls
            self._changed.notify()
        return [call.future for call in calls]

    @contextmanager
    def service(self) -> Iterator[Service]:
        """The service, between two batches."""
        with self._turn:
            self.require_open()
            yield self._service

    def require_open(self) -> None:
        if self._is_closed:
            raise UsageError(CLOSED)

    def close(self) -> None:
        """End every call with an error, and wait until nothing is being judged."""
        with self._changed:
            self._is_closed = True
            for call in (*self._waiting, *self._batch):
                call.end(UsageError(CLOSED))
            self._changed.notify()
        self._executor.wake()
        if threading.current_thread() is not self._thread:  # the garbage collector may run there
            self._thread.join()

    def _work(self) -> None:
        while self._gather():
            with self._turn:
                self._judge_or_fail(self._batch)

    def _gather(self) -> bool:
        """Wait for calls, and make a batch of the first and those with its options. False once closed."""
        with self._changed:
            self._batch = []
            while not self._is_closed:
                self._waiting = [call for call in self._waiting if not call.future.done()]
                if self._waiting:
                    options = self._waiting[0].options
                    self._batch = [call for call in self._waiting if call.options == options][: self._most]
                    return True
                self._changed.wait()
            return False

    def _judge_or_fail(self, calls: Sequence[Call]) -> None:
        try:
            self._judge(calls)
        except Exception as error:
            left = [call for call in calls if not call.future.done()]
            for call in left:
                if isinstance(error, GaveUp):
                    name = call.submission.name
                    call.end(MachineError(f"gave up {name}, after losing its judge again and again"))
                elif len(calls) == 1:
                    call.end(error)
                else:  # each by itself, so that only the one at fault gets the error
                    self._judge_or_fail([call])

    def _judge(self, calls: Sequence[Call]) -> None:
        def waiting_for(version: VersionKey) -> list[Call]:
            return [call for call in calls if call.version == version and not call.future.done()]

        if self._scratch:
            self._service.store = self._scratch.current()
        submissions = [call.submission for call in calls]
        last: Callable[[], None] | None = None
        with self._service.with_tasks([submission.task for submission in submissions]):
            batch = self._service.judge(
                submissions,
                calls[0].options,
                in_order=False,
                is_wanted=lambda version: bool(waiting_for(version)) and not self._is_closed,
            )
            for recorded in batch:
                if self._scratch:
                    self._scratch.count(recorded.attachments)
                callers = waiting_for(recorded.run.version)
                if not (callers and recorded.placing):  # with no placing, the error of recording it follows
                    continue
                last = functools.partial(callers[0].end, recorded.run)
                # The last caller waits until leaderboard.csv has been written.
                if sum(not call.future.done() for call in calls) > 1:
                    last()
        if last:
            last()
