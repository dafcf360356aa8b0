"""A judge in a process of its own, which leaves its caller's torch, threads and CUDA context alone.

Both ends are ours, so pickles may cross here, as they never do from a worker.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from harness.competition.folder import Competition
from harness.errors import MachineError, UsageError
from harness.judge.forkserver import ForkServer
from harness.judge.launcher import Launcher
from harness.judge.locks import Progress
from harness.judge.options import Options
from harness.store.run import Attachments, Run
from harness.submission.submission import Submission

_START = (
    "import sys; sys.path.append(sys.argv[1]); import harness.judge.hosted as h; h.serve(int(sys.argv[2]))"
)


class HostedJudge:
    def __init__(self, competition: Competition, device: str, hidden: Sequence[Path]) -> None:
        self._connection, far = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, Path(__file__).resolve().parents[2], str(far.fileno())],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[far.fileno()],
            start_new_session=True,
        )
        far.close()
        self.model: str
        self.kind: str
        self.model, self.kind = self._ask((competition, device, [path.absolute() for path in hidden]))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def judge(
        self, submission: Submission, options: Options, progress: Progress = lambda step: None
    ) -> tuple[Run, Attachments]:
        result: tuple[Run, Attachments] = self._ask(("judge", submission, options), progress)
        return result

    def close(self) -> None:
        """Its keepers see their leashes drop, and end any worker."""
        self._process.kill()
        self._process.wait()

    def _ask(self, request: tuple[Any, ...], progress: Progress = lambda step: None) -> Any:
        try:
            self._connection.send(request)
            while isinstance(reply := self._connection.recv(), str):
                progress(reply)
        except BaseException as error:  # even Ctrl-C, or the next request would get this one's answer
            self.close()
            if isinstance(error, EOFError | OSError):
                raise MachineError(
                    f"the judge's process ended with status {self._process.returncode}"
                ) from None
            raise
        if isinstance(reply, Exception):
            if isinstance(request[0], Competition):
                self.close()
            raise reply
        return reply


def serve(descriptor: int) -> None:
    caller = Connection(descriptor)
    with suppress(EOFError, ConnectionError), ForkServer() as server:
        competition, device, hidden = caller.recv()
        from harness.device.select import select_device  # only now, while the fork server imports torch too
        from harness.judge.judge import Judge

        try:
            judge = Judge(competition, select_device(device), Launcher(competition, server, hidden))
        except UsageError as error:
            caller.send(error)
            return
        caller.send((judge.device.model, judge.device.kind))
        while True:
            method, *arguments = caller.recv()
            try:
                caller.send(getattr(judge, method)(*arguments, caller.send))
            except (UsageError, MachineError) as error:
                caller.send(error)
