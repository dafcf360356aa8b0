"""`Calls`, for a judge that is a server."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from harness.common.errors import UsageError
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.service.calls import CLOSED, Call
from harness.service.remote import RemoteService

# Further calls wait here until one of these has ended.
_MOST_SENT = 64


class RemoteCalls:
    """Follows each call in a thread. They are sent in order, since that numbers an entry's versions."""

    def __init__(self, service: RemoteService) -> None:
        self._service = service
        self._threads = ThreadPoolExecutor(_MOST_SENT)
        self._lock = threading.RLock()
        self._open: set[Call] = set()
        self._is_closed = False
        self._last_was_sent = threading.Event()
        self._last_was_sent.set()

    def add(self, submissions: Sequence[Submission], options: Options) -> "list[Future[Run]]":
        """Have submissions judged. Cancelling a future ends its run."""
        calls = [Call(submission, options) for submission in submissions]
        with self._lock:
            self.require_open()
            self._open.update(calls)
            for call in calls:
                was_sent = threading.Event()
                self._threads.submit(self._judge, call, self._last_was_sent, was_sent)
                self._last_was_sent = was_sent
        return [call.future for call in calls]

    @contextmanager
    def service(self) -> Iterator[RemoteService]:
        self.require_open()
        yield self._service

    def require_open(self) -> None:
        if self._is_closed:
            raise UsageError(CLOSED)

    def close(self) -> None:
        """End every call with an error, and wait until the server has been told."""
        with self._lock:
            self._is_closed = True
            for call in [*self._open]:
                call.end(UsageError(CLOSED))
        self._threads.shutdown()

    def _judge(self, call: Call, earlier_was_sent: threading.Event, was_sent: threading.Event) -> None:
        try:
            earlier_was_sent.wait()
            recorded = self._service.run(
                call.submission, call.options, lambda: not call.future.done(), was_sent.set
            )
            if recorded:
                call.end(recorded.run)
        except Exception as error:
            call.end(error)
        finally:
            was_sent.set()  # or never will be
            with self._lock:
                self._open.discard(call)
