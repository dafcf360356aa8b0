"""Judging source text from Python. docs/python.md is the manual."""

import os
import tempfile
import threading
import warnings
from contextlib import ExitStack
from pathlib import Path

from harness.competition.folder import Competition, bundled_root, is_competition
from harness.errors import UsageError
from harness.judge.hosted import HostedJudge
from harness.judge.options import DEVICES, LONGEST_LIMIT_S, MODES, Options
from harness.publish import publish
from harness.sandbox.layers import gaps
from harness.store.run import Run
from harness.store.store import Store
from harness.submission.submission import Submission

_Folder = str | os.PathLike[str]


class Judge:
    """Kept warm until it is closed. Threads may share one, and their runs take turns."""

    def __init__(
        self,
        task: str | None = None,
        *,
        device: str = "auto",
        competition: _Folder | None = None,
        out: _Folder | None = None,
        require_sandbox: bool = False,
    ) -> None:
        if not DEVICES.fullmatch(str(device)):
            raise UsageError(f"the device {device!r} is not auto, cpu, cuda or cuda:N")
        root = bundled_root() if competition is None else Path(competition).resolve()
        if not is_competition(root):
            raise UsageError(f"{root} is not a competition: it needs task.py, reference.py and tasks/")
        self._competition = Competition.read(root)
        self._task = task if task is None else self._competition.task(task).name
        self._require_sandbox = require_sandbox
        self._publishes = out is not None
        self._turn = threading.Lock()
        self._closed = False
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory()) if out is None else out
            self._store = Store(Path(folder).absolute())
            self._store.create()
            self._setting = self._competition, str(device), [self._store.folder, self._store.results]
            self._hosted = HostedJudge(*self._setting)
            self._cleanup = cleanup.pop_all()
        self.device = self._hosted.model

    def __enter__(self) -> "Judge":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        source: str,
        *,
        task: str | None = None,
        name: str | None = None,
        author: str = "",
        mode: str = "leaderboard",
        shape: str | None = None,
        timeout_s: float | None = None,
        build_timeout_s: float | None = None,
    ) -> Run:
        """Whatever the source does, that is a verdict and never an exception."""
        if not isinstance(source, str):
            raise UsageError(f"the source must be text, not a {type(source).__name__}")
        if mode not in MODES:
            raise UsageError(f"the mode {mode!r} is not one of {', '.join(MODES)}")
        if not isinstance(shape, str | None):
            raise UsageError(f'the shape must be text, as in "m=256,k=512", not {shape!r}')
        options = Options(
            mode=mode,
            shape=shape,
            run_limit_s=_limit(timeout_s),
            build_limit_s=_limit(build_timeout_s),
            require_sandbox=self._require_sandbox,
        )
        submission = Submission.of_text(source, self._competition, task or self._task, name, author)
        with self._turn:
            if self._closed:
                raise UsageError("this judge is closed")
            if not self._hosted.alive:
                self._hosted = HostedJudge(*self._setting)
            run, attachments = self._hosted.judge(submission, options)
            self._store.add(run, attachments)
            if self._publishes:
                publish(self._store, self._competition, warnings.warn)
        for gap in gaps(run.sandbox) if run.sandbox is not None else ():
            warnings.warn(f"kernelrank's sandbox: {gap}", stacklevel=2)
        return run

    def log(self, run: Run) -> str:
        """What the entry printed."""
        return self._store.attachments(run).log

    def close(self) -> None:
        self._closed = True
        self._hosted.close()
        self._cleanup.close()


def _limit(seconds: float | None) -> float | None:
    if seconds is not None and not seconds > 0:
        raise UsageError(f"a time limit must be above zero, not {seconds!r}")
    return seconds and min(seconds, LONGEST_LIMIT_S)
