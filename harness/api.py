"""Judging source text from Python. docs/python.md is the manual."""

import os
import tempfile
import threading
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from harness.errors import UsageError
from harness.formats.competition import bundled_root, is_competition
from harness.model.events import Step
from harness.model.job import DEVICES, LONGEST_LIMIT_S, MODES, Devices, Options
from harness.model.run import Run
from harness.service.service import Service
from harness.submission.read import submission_from_text

_Folder = str | os.PathLike[str]


class Judge:
    """Judges source text on one device, and stays warm until it is closed.

    Threads may share one; their runs take turns.
    """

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
        self._require_sandbox = require_sandbox
        self._turn = threading.Lock()
        self._closed = False
        with ExitStack() as cleanup:
            folder = Path(
                cleanup.enter_context(tempfile.TemporaryDirectory()) if out is None else out
            ).absolute()
            named, devices = task and os.fspath(task), Devices(str(device))
            self._service, name = Service.open(home, folder, named, problem_set, devices, _warn)
            cleanup.callback(self._service.close)
            self._task = name and self._service.competition.task(name).name
            self._service.keeps_csv = out is not None
            self._service.store.create()
            self.device = self._service.executor.model
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Judge":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        source: str,
        *,
        files: Mapping[str, str] | None = None,
        task: str | None = None,
        name: str | None = None,
        author: str = "",
        mode: str = "leaderboard",
        shape: str | None = None,
        seed: int | None = None,
        timeout_s: float | None = None,
        build_timeout_s: float | None = None,
    ) -> Run:
        """Judge one source. Whatever it does, that is a verdict and never an exception."""
        optional = {"task": task, "name": name, "shape": shape}
        for key, text in {"source": source, "author": author, **optional}.items():
            if not (isinstance(text, str) or (text is None and key in optional)):
                raise UsageError(f"`{key}` must be text, not {text!r:.60}")
        if not (
            isinstance(files := files or {}, Mapping)
            and all(isinstance(it, str) for it in (*files, *files.values()))
        ):
            raise UsageError("`files` must map the names of helper files to their text")
        if seed is not None and not (type(seed) is int and 0 <= seed < 2**63):
            raise UsageError(f"`seed` must be a whole number from 0 to 2**63 - 1, not {seed!r:.60}")
        if mode not in MODES:
            raise UsageError(f"the mode {mode!r} is not one of {', '.join(MODES)}")
        options = Options(
            mode=mode,
            seed=seed,
            shape=shape,
            run_limit_s=_limit(timeout_s),
            build_limit_s=_limit(build_timeout_s),
            require_sandbox=self._require_sandbox,
        )
        submission = submission_from_text(
            source, self._service.competition, task or self._task, name, author, files
        )
        with self._turn:
            self._require_open()
            [recorded] = self._service.judge([submission], options)
        return recorded.run

    def log(self, run: Run) -> str:
        """What the entry printed."""
        self._require_open()
        return self._service.store.attachments(run).log

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this judge is closed")


def _warn(event: Step | str) -> None:
    if isinstance(event, str):
        warnings.warn(f"kernelrank: {event}", stacklevel=2)


def _limit(seconds: float | None) -> float | None:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UsageError(f"a time limit must be a number above zero, not {seconds!r}")
    return seconds and min(seconds, LONGEST_LIMIT_S)
