"""Judging source text from Python. docs/python.md is the manual."""

import os
import tempfile
import threading
import warnings
from contextlib import ExitStack
from pathlib import Path

from harness.errors import UsageError
from harness.executors.process import HostedJudge
from harness.formats.competition import bundled_root, choose, is_competition, with_known
from harness.model.job import DEVICES, LONGEST_LIMIT_S, MODES, Options
from harness.model.run import Attachments, Run
from harness.model.sandbox_layers import gaps
from harness.model.submission import Submission
from harness.publish import publish
from harness.store.store import Store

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
        given = bundled_root() if competition is None else Path(competition).resolve()
        if not (given.is_file() or is_competition(given)):
            raise UsageError(f"{given} is not a competition: it needs task.py, reference.py and tasks/")
        home, problem_set = (given.parent, given) if given.is_file() else (given, None)
        self._competition, task = choose(home, task and os.fspath(task), problem_set)
        self._task = task and self._competition.task(task).name
        self._require_sandbox = require_sandbox
        self._publishes = out is not None
        self._turn = threading.Lock()
        self._closed = False
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory()) if out is None else out
            self._store = Store(Path(folder).absolute())
            self._store.create()
            if problem_set is None:
                self._competition = with_known(self._competition, self._store.known_terms())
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
        optional = {"task": task, "name": name, "shape": shape}
        for key, text in {
            "source": source,
            "author": author,
            **{k: v for k, v in optional.items() if v is not None},
        }.items():
            if not isinstance(text, str):
                raise UsageError(f"`{key}` must be text, not {text!r:.60}")
        if mode not in MODES:
            raise UsageError(f"the mode {mode!r} is not one of {', '.join(MODES)}")
        options = Options(
            mode=mode,
            shape=shape,
            run_limit_s=_limit(timeout_s),
            build_limit_s=_limit(build_timeout_s),
            require_sandbox=self._require_sandbox,
        )
        submission = Submission.of_text(source, self._competition, task or self._task, name, author)
        with self._turn:
            self._require_open()
            if not self._hosted.answers():
                self._hosted = HostedJudge(*self._setting)
            judged: tuple[Run, Attachments] = self._hosted.call("judge", submission, options)
            run, attachments = judged
            self._store.add(run, attachments)
            if self._publishes:
                publish(self._store, self._competition, warnings.warn)
        for gap in gaps(run.sandbox) if run.sandbox is not None else ():
            warnings.warn(f"kernelrank's sandbox: {gap}", stacklevel=2)
        return run

    def log(self, run: Run) -> str:
        """What the entry printed."""
        self._require_open()
        return self._store.attachments(run).log

    def close(self) -> None:
        self._closed = True
        self._hosted.close()
        self._cleanup.close()

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this judge is closed")


def _limit(seconds: float | None) -> float | None:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UsageError(f"a time limit must be a number above zero, not {seconds!r}")
    return seconds and min(seconds, LONGEST_LIMIT_S)
