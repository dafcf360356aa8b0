"""A judge in a process of its own, which leaves its caller's torch, threads and CUDA context alone.

Both ends are ours, so pickles may cross here, as they never do from a worker.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from harness.common.errors import JudgeLost
from harness.common.locks import Progress
from harness.model.competition import Competition

# The caller's folder, which Python puts first, may hold files named like the modules that torch needs.
_START = """
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from harness.executors.judge_main import serve
serve(int(sys.argv[2]))
"""
# torch may come from a slow disk.
_START_LIMIT_S = 600


class ConnectedJudge:
    """A judge that is reached through a connection to a child process."""

    host = ""
    model: str
    kind: str
    cautions: list[str]
    _connection: Connection
    _process: "subprocess.Popen[bytes]"

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress = lambda step: None
    ) -> Any:
        """Have the judge do one thing, and return the result.

        Raises JudgeLost if the process ends, or reports no progress for `patience_s`.
        """
        try:
            self._send((method, arguments))
            outcome, is_usable = self._await_reply(patience_s, progress)
        except (EOFError, OSError):
            outcome = JudgeLost(self._why_ended())
            is_usable = False
        if not is_usable:
            self.close()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _await_reply(self, patience_s: float, progress: Progress) -> tuple[Any, bool]:
        """Pass on reports of progress. Returns the outcome, and whether the judge can be used again."""
        while self._connection.poll(patience_s):
            message = self._connection.recv()
            if not isinstance(message, str):
                outcome, is_usable = message
                return outcome, is_usable
            progress(message)
        return JudgeLost(f"the judge made no progress for {patience_s:g} s"), False

    def close(self) -> None:
        """Kill the judge. The supervisors of its workers notice, and end them."""
        self._process.kill()
        self._process.wait()

    def _start(self, competition: Competition, device: str, hidden: Sequence[Path]) -> None:
        self.model, self.kind, self.cautions = self.call(
            "start", (competition, device, hidden), _START_LIMIT_S
        )

    def _send(self, message: Any) -> None:
        self._connection.send(message)

    def _why_ended(self) -> str:
        return f"the judge's process ended with status {self._process.wait()}"


class JudgeProcess(ConnectedJudge):
    """Starts a judge on one device, and sends it requests."""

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
        self._start(competition, device, hidden)
