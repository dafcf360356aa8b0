"""The judge's end of a worker. Whatever comes from there is checked before it is believed."""

import os
import re
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness.common.locks import Lock, Progress
from harness.common.machine import container_bytes
from harness.common.memory_files import memory_file
from harness.common.phases import phase
from harness.compat.notes import Notes
from harness.launch.budget import Budget
from harness.launch.error_text import read_error_text, reported_failure
from harness.launch.forkserver import ForkServer
from harness.model.cause import Cause
from harness.model.verdict import HANDS_OFF, Failure, FailureDetails, Verdict
from harness.transport.channel import BadMessage, Channel, Message

# A killed worker that holds a GPU may take some seconds to let go of it.
_END_LIMIT_S = 30
_LOG_TAIL_LINES = 12
_OUR_FRAME = re.compile(r'\s*File "(.*/harness/|<frozen |.*/importlib/)|\s*$|Extension modules:')
_FAILURES = {verdict.value: verdict for verdict in Verdict if verdict.exit_code}


class WorkerProcess:
    """A running worker. This sends it requests, limits their time, and turns its death into a verdict."""

    def __init__(
        self,
        server: ForkServer,
        request: Message,
        device_lock: Lock | None,
        progress: Progress,
        lends_device: bool,
    ) -> None:
        self.notes = Notes()
        self.log = ""
        self.sandbox: list[str] | None = None
        self._device_lock = device_lock
        self._lends_device = lends_device
        self._progress = progress
        self._number = 0
        self._untrusted = False
        self._ending: Message | None = None
        self._channel, far_channel = Channel.pair()
        self._control_socket, far_control = Channel.pair()
        self._log_file = os.fdopen(memory_file("log"), "rb")
        server.spawn(request, [far_control.fileno(), far_channel.fileno(), self._log_file.fileno()])
        far_channel.close()
        far_control.close()

    def __enter__(self) -> "WorkerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._end()

    def ask(self, step: str, budget: Budget, descriptors: Sequence[int] = (), **arguments: Any) -> Message:
        """Send a request, and wait for its reply."""
        self.tell(step, descriptors, **arguments)
        return self.reply(budget)

    def tell(self, step: str, descriptors: Sequence[int] = (), **arguments: Any) -> None:
        """Send a request without waiting."""
        self._untrusted |= step == "load"
        self._number += 1
        self._send({"step": step, "number": self._number, "arguments": arguments}, descriptors)

    def answers_within(self, limit_s: float) -> bool:
        return bool(select.select([self._channel, self._control_socket], [], [], limit_s)[0])

    def reply(self, budget: Budget) -> Message:
        """Wait for the reply to the last request. Other runs may have the device while a compiler works."""
        compiling = False
        building = False
        while True:
            if compiling or building:
                with phase("compiling"):
                    message = self._receive(budget.compiling or budget)
            else:
                message = self._receive(budget)
            self.notes.take(message)
            if "building" in message:  # in the worker's own process, where it may be using the device
                building = bool(message["building"])
                continue
            compiling = "compiling" in message
            if compiling:
                self._progress(f"compiling {str(message['compiling'])[:40]}")
                if budget.may_compile and self._device_lock and self._lends_device:
                    self._device_lock.release()
                continue
            if self._device_lock:
                self._device_lock.acquire()
            if "compiled" not in message:
                return self._accept(message)
            self._progress(f"compiled {str(message['compiled'])[:40]}")
            self._send({})

    def finish(self, limit_s: float) -> None:
        """Let the worker exit by itself, so that a tool around it can write its report."""
        if self._ending is None:
            self._channel.close()
            select.select([self._control_socket], [], [], limit_s)

    def interrupt(self) -> None:
        """Have the supervisor end the worker. Any thread may call this."""
        with suppress(OSError):
            self._control_socket.send({})

    def _send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        with suppress(ConnectionError, BlockingIOError):  # waiting for the reply will show what happened
            self._channel.send(message, descriptors)

    def _receive(self, budget: Budget) -> Message:
        started = time.monotonic()
        remaining_s = budget.limit_s - budget.spent_s
        ready: list[Channel] = []
        if remaining_s > 0:
            ready = select.select([self._channel, self._control_socket], [], [], remaining_s)[0]
        budget.spent_s += time.monotonic() - started
        if not ready:
            self._end(show_stack=True)
            details = self._read_log()
            raise Failure(budget.verdict, budget.exhausted + details.log_tail, budget.cause, details)
        try:
            message = self._channel.receive() if self._channel in ready else None
        except BadMessage as error:
            raise tampering(str(error)) from None
        if message is None:
            raise self._exit_failure()
        return message

    def _accept(self, message: Message) -> Message:
        if message.get("number") != self._number:
            raise tampering("a message that answers no request")
        if "verdict" not in message:
            return message
        # A worker is believed only when it speaks against itself.
        verdict = _FAILURES.get(str(message["verdict"]))
        if verdict is None or (verdict is Verdict.HARNESS_ERROR and self._untrusted):
            raise tampering("a verdict of its own")
        if not self._untrusted:
            verdict = Verdict.HARNESS_ERROR
        raise reported_failure(verdict, message)

    def _exit_failure(self) -> Failure:
        select.select([self._control_socket], [], [], _END_LIMIT_S)
        ending = self._end()
        code = ending.get("exit_code")
        details = self._read_log()
        if code == -signal.SIGKILL:
            details = replace(details, was_killed=True)
        if "limit" in ending:
            how = f"it {ending['limit']}"
        elif code is None:
            how = "its process was lost"
        elif code < 0:
            name = signal.Signals(-code).name if -code < signal.SIGRTMIN else f"signal {-code}"
            how = f"it was killed by {name} ({signal.strsignal(-code)})"
            limit = container_bytes() if -code == signal.SIGKILL else None
            if limit:
                how += f", perhaps since this container has only {limit / 1e9:.1f} GB of memory"
        else:
            how = f"it exited with status {code} before it returned"
        if not self._untrusted:
            reason = f"the worker did not start: {how}{details.log_tail}"
            return Failure(Verdict.HARNESS_ERROR, reason, details=details)
        cause = Cause.LIMIT if "limit" in ending else Cause.EXITED
        return Failure(Verdict.CRASHED, how + details.log_tail, cause, details)

    def _end(self, show_stack: bool = False) -> Message:
        """Have the supervisor end the worker and all that it started, and wait until it has."""
        if self._ending is None:
            self._ending = {}
            with suppress(OSError):
                self._control_socket.send({"show_stack": show_stack})
            if select.select([self._control_socket], [], [], _END_LIMIT_S)[0]:
                # A supervisor that left our message unread resets the socket, ahead of what it had sent.
                self._ending = self._control_socket.receive() or self._control_socket.receive() or {}
            self._log_file.seek(0)
            self.log = self._log_file.read().decode(errors="replace")
            for resource in (self._log_file, self._control_socket, self._channel):
                resource.close()
        return self._ending

    def _read_log(self) -> FailureDetails:
        """Take the end of an ended worker's log, and what it says of the failure."""
        lines = [line[:200] for line in self.log.splitlines() if not _OUR_FRAME.match(line)]
        if not lines:
            return FailureDetails()
        tail = "; its log ends:\n" + "\n".join(lines[-_LOG_TAIL_LINES:])
        return replace(read_error_text(tail), log_tail=tail)


def blame_missing_feature(failure: Failure, notes: Notes) -> Failure:
    """Turn a failure into `unsupported` if the entry was refused a feature that this machine lacks.

    Use it only until the entry has worked at a shape: up to then, that is a likelier cause than a bug.
    """
    may_follow_from_it = failure.verdict in (Verdict.WRONG, Verdict.CRASHED, Verdict.BUILD_ERROR)
    if not (notes.obstacle and may_follow_from_it):
        return failure
    details = replace(
        failure.details,
        summary=None,
        is_traceback=False,
        check_cause=None,
        obstacle=notes.obstacle,
        consequence=failure.reason,
    )
    return Failure(
        Verdict.UNSUPPORTED, f"{notes.obstacle.text}.\nWithout that: {failure.reason}", details=details
    )


def tampering(what: str) -> Failure:
    """The failure for a message that no honest worker sends."""
    return Failure(Verdict.UNFAIR, f"it sent the judge {what} ({HANDS_OFF})")
