"""A judge in a process of its own, which leaves its caller's torch, threads and CUDA context alone.

Both ends are ours, so pickles may cross here, as they never do from a worker.
"""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from harness.errors import MachineError, UsageError
from harness.formats.competition import Competition
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher

# The caller's folder, which Python puts first, may hold files named like the modules that torch needs.
_START = """
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from harness.executors.process import serve
serve(int(sys.argv[2]))
"""


class HostedJudge:
    def __init__(
        self,
        competition: Competition,
        device: str,
        hidden: Sequence[Path],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._connection, far = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, Path(__file__).resolve().parents[2], str(far.fileno())],
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[far.fileno()],
            start_new_session=True,
        )
        far.close()
        self.model: str
        self.kind: str
        try:
            self.model, self.kind = self._ask(competition, device, hidden)
        except UsageError:
            self.close()
            raise

    def answers(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any) -> Any:
        """A method of `Judge`."""
        result, spent = self._ask(method, *arguments)
        if spent:
            self.close()
        return result

    def close(self) -> None:
        """Its keepers see their leashes drop, and end any worker."""
        self._process.kill()
        self._process.wait()

    def _ask(self, *request: Any) -> Any:
        try:
            self._connection.send(request)
            reply = self._connection.recv()
        except BaseException as error:  # even Ctrl-C, or the next request would get this one's answer
            self.close()
            if isinstance(error, EOFError | OSError):
                raise MachineError(
                    f"the judge's process ended with status {self._process.returncode}"
                ) from None
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply


def serve(descriptor: int) -> None:
    caller = Connection(descriptor)
    threading.Thread(target=_end_with, args=(descriptor,), daemon=True).start()
    with suppress(EOFError, ConnectionError), ForkServer() as server:
        competition, device, hidden = caller.recv()
        try:
            from harness.device.select import (
                select_device,
            )  # only now, while the fork server imports torch too
            from harness.judge.judge import Judge

            judge = Judge(competition, select_device(device), Launcher(competition, server, hidden))
        except (UsageError, ImportError) as error:
            caller.send(UsageError(str(error)))
            return
        caller.send((judge.device.model, judge.device.kind))
        while True:
            method, *arguments = caller.recv()
            try:
                caller.send((getattr(judge, method)(*arguments, lambda step: None), judge.spent))
            except (UsageError, MachineError) as error:
                caller.send(error)


def _end_with(caller_descriptor: int) -> None:
    """A run whose result no one will take must not hold the device."""
    watcher = select.poll()
    watcher.register(caller_descriptor, select.POLLRDHUP)
    watcher.poll()
    os._exit(0)
