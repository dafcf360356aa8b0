"""Judging source text from Python."""

import itertools
import os
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.api.arguments import Item, Settings, validated
from harness.api.notes import warn
from harness.common.errors import MachineError, UsageError
from harness.formats.competition import bundled_root, is_competition
from harness.formats.kernelbench import problem_files
from harness.model.job import DEVICES, Devices, Options
from harness.model.run import Run
from harness.model.sandbox_layers import LAYERS
from harness.model.submission import Submission
from harness.service.service import Recorded, Service
from harness.service.tools import describe
from harness.store.scratch import ScratchStores
from harness.submission.read import submission_from_text
from harness.views.prompt import prompt_for

_Folder = str | os.PathLike[str]
# Enough to keep eight builds going, twice over.
_READ_AHEAD = 16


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
        sandbox: bool = True,
    ) -> None:
        if not DEVICES.fullmatch(str(device)):
            raise UsageError(f"the device {device!r} is not auto, cpu, cuda or cuda:N")
        given = bundled_root() if competition is None else Path(competition).resolve()
        is_problem_set = given.is_file() or problem_files(given)
        if not (is_problem_set or is_competition(given)):
            needs = "task.py, reference.py and tasks/, or KernelBench problems"
            raise UsageError(f"{given} is not a competition: it needs {needs}")
        problem_set = None if is_competition(given) else given
        home = given.parent if problem_set else given
        self._confinement = Options(require_sandbox=require_sandbox, sandbox=LAYERS if sandbox else ())
        self._turn = threading.RLock()  # the garbage collector may end a batch while it is held
        self._batches: set[Generator[Recorded, None, None]] = set()
        self._closed = False
        with ExitStack() as cleanup:
            folder = Path(
                cleanup.enter_context(tempfile.TemporaryDirectory()) if out is None else out
            ).absolute()
            named = task and os.fspath(task)
            devices = Devices(str(device))
            self._service, name = Service.open(home, folder, named, problem_set, devices, warn)
            cleanup.callback(self._service.close)
            self._task = name and self._service.competition.task(name).name
            self._service.keeps_csv = out is not None
            self._service.open_queue()  # now, so that it lies in no scratch store that will be dropped
            self._scratch = ScratchStores(folder) if out is None else None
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
        baseline: str = "eager",
        min_own_share: float | None = None,
        original: bool = False,
    ) -> Run:
        """Judge one source. Whatever it does, that is a verdict and never an exception."""
        arguments = locals()
        submission = self._submission(arguments)
        options = validated(Settings, arguments).options(self._confinement)
        [run] = self._judge([submission], options)
        return run

    def run_many(
        self,
        sources: Iterable[str | Mapping[str, Any]],
        *,
        task: str | None = None,
        author: str = "",
        mode: str = "leaderboard",
        shape: str | None = None,
        seed: int | None = None,
        timeout_s: float | None = None,
        build_timeout_s: float | None = None,
        baseline: str = "eager",
        min_own_share: float | None = None,
        original: bool = False,
    ) -> Iterator[Run]:
        """Judge sources, building ahead, and yield their runs in the same order as each finishes.

        An item is a source, or a mapping with `source` and any of `files`, `task`, `name` and `author`.
        """
        if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable):
            raise UsageError(f"`sources` must be a list or a generator of sources, not {sources!r:.60}")
        options = validated(Settings, locals()).options(self._confinement)
        usual = {"source": None, "files": None, "task": task, "name": None, "author": author}

        def submission(item: str | Mapping[str, Any]) -> Submission:
            own = {**item} if isinstance(item, Mapping) else {"source": item}
            unknown = own.keys() - usual.keys()
            if unknown:
                raise UsageError(f"an item may have {', '.join(usual)}, but not {unknown.pop()!r}")
            return self._submission(usual | own)

        submissions = map(submission, sources)
        batches = iter(lambda: [*itertools.islice(submissions, _READ_AHEAD)], [])
        return (run for batch in batches for run in self._judge(batch, options))

    def describe(self, task: str | None = None) -> str:
        """A task as text for a prompt: what to write, its rules, tensors and shapes, and its reference."""
        competition = self._service.competition
        name = task or self._task
        chosen = competition.task(name) if name else competition.default_task
        with self._turn:
            self._require_open()
            kind = self._service.executor.kind
            tensors = describe(self._service, chosen, chosen.shapes[kind].first)
        return prompt_for(chosen, tensors, self.device, kind)

    def log(self, run: Run) -> str:
        """What the entry printed."""
        self._require_open()
        stores = [*self._scratch.stores] if self._scratch else [self._service.store]
        return "".join(store.attachments(run).log for store in stores)

    def close(self) -> None:
        self._closed = True
        with self._cleanup:
            for batch in [*self._batches]:
                with suppress(ValueError):  # another thread is in it, and will end it
                    batch.close()

    def _submission(self, arguments: Mapping[str, Any]) -> Submission:
        item = validated(Item, {**arguments, "files": arguments["files"] or None})
        task = item.task or self._task
        competition = self._service.competition
        return submission_from_text(item.source, competition, task, item.name, item.author, item.files or {})

    def _judge(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        """Judge a batch. Others have their turn between its runs, so a loop over it may call `run`."""
        with self._turn:
            self._require_open()
            if self._scratch:
                self._service.store = self._scratch.current()
            batch = self._service.judge(submissions, options)
            self._batches.add(batch)
        try:
            for submission in submissions:
                with self._turn:
                    self._require_open()
                    recorded = next(batch)
                    if self._scratch:
                        self._scratch.count(recorded.attachments)
                if recorded.run.version != (*submission.row, submission.sha256):
                    raise MachineError(f"gave up {submission.name}, after losing its judge again and again")
                yield recorded.run
            with self._turn:
                next(batch, None)  # raises if the last run could not be recorded
        finally:
            with self._turn:
                self._batches.discard(batch)
                batch.close()

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this judge is closed")
