"""Judging source text from Python. docs/python.md is the manual."""

import itertools
import os
import tempfile
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.common.errors import MachineError, UsageError
from harness.formats.competition import bundled_root, is_competition
from harness.formats.kernelbench import problem_files
from harness.model.events import Step
from harness.model.job import DEVICES, LONGEST_LIMIT_S, MODES, Devices, Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.task import BASELINES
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
    ) -> None:
        if not DEVICES.fullmatch(str(device)):
            raise UsageError(f"the device {device!r} is not auto, cpu, cuda or cuda:N")
        given = bundled_root() if competition is None else Path(competition).resolve()
        is_problem_set = given.is_file() or problem_files(given)
        if not (is_problem_set or is_competition(given)):
            needs = "task.py, reference.py and tasks/, or KernelBench problems"
            raise UsageError(f"{given} is not a competition: it needs {needs}")
        home, problem_set = (given, None) if is_competition(given) else (given.parent, given)
        self._require_sandbox = require_sandbox
        self._turn = threading.RLock()  # the garbage collector may end a batch while it is held
        self._batches: dict[Generator[Recorded, None, None], Sequence[Submission]] = {}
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
            self._scratch = ScratchStores(self._service.store) if out is None else None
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
        submission = self._submission(source, files, task, name, author)
        options = self._options(
            mode, shape, seed, timeout_s, build_timeout_s, baseline, min_own_share, original
        )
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
        options = self._options(
            mode, shape, seed, timeout_s, build_timeout_s, baseline, min_own_share, original
        )
        usual = {"source": None, "files": None, "task": task, "name": None, "author": author}

        def submission(item: str | Mapping[str, Any]) -> Submission:
            own = {**item} if isinstance(item, Mapping) else {"source": item}
            if unknown := own.keys() - usual.keys():
                raise UsageError(f"an item may have {', '.join(usual)}, but not {unknown.pop()!r}")
            return self._submission(**usual | own)

        submissions = map(submission, sources)
        batches = iter(lambda: [*itertools.islice(submissions, _READ_AHEAD)], [])
        return (run for batch in batches for run in self._judge(batch, options))

    def describe(self, task: str | None = None) -> str:
        """A task as text for a prompt: what to write, its rules, tensors and shapes, and its reference."""
        competition, name = self._service.competition, task or self._task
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

    def _submission(self, source: Any, files: Any, task: Any, name: Any, author: Any) -> Submission:
        _require_text({"source": source, "author": author})
        _require_text({key: text for key, text in {"task": task, "name": name}.items() if text is not None})
        files = files or {}
        if not (isinstance(files, Mapping) and all(isinstance(it, str) for it in (*files, *files.values()))):
            raise UsageError("`files` must map the names of helper files to their text")
        return submission_from_text(
            source, self._service.competition, task or self._task, name, author, files
        )

    def _options(
        self,
        mode: str,
        shape: str | None,
        seed: int | None,
        timeout_s: float | None,
        build_timeout_s: float | None,
        baseline: str,
        min_own_share: float | None,
        original: bool,
    ) -> Options:
        _require_text({} if shape is None else {"shape": shape})
        if seed is not None and not (type(seed) is int and 0 <= seed < 2**63):
            raise UsageError(f"`seed` must be a whole number from 0 to 2**63 - 1, not {seed!r:.60}")
        for key, value, choices in (("mode", mode, MODES), ("baseline", baseline, BASELINES)):
            if value not in choices:
                raise UsageError(f"the {key} {value!r} is not one of {', '.join(choices)}")
        if min_own_share is not None and not (
            type(min_own_share) in (int, float) and 0 <= min_own_share <= 1
        ):
            raise UsageError(f"`min_own_share` must be a number from 0 to 1, not {min_own_share!r:.60}")
        if not isinstance(original, bool):
            raise UsageError(f"`original` must be True or False, not {original!r:.60}")
        return Options(
            mode=mode,
            seed=seed,
            shape=shape,
            run_limit_s=_limit(timeout_s),
            build_limit_s=_limit(build_timeout_s),
            require_sandbox=self._require_sandbox,
            baseline=baseline,
            min_own_share=min_own_share,
            original=original,
        )

    def _judge(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        """Judge a batch. Others have their turn between its runs, so a loop over it may call `run`."""
        with self._turn:
            self._require_open()
            self._make_room()
            self._batches[batch := self._service.judge(submissions, options)] = submissions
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
                self._batches.pop(batch, None)
                batch.close()

    def _make_room(self) -> None:
        """Go on to a new scratch store if this one is full, with the sources that are still to be judged."""
        if self._scratch and (store := self._scratch.current()) is not self._service.store:
            self._service.store = store
            store.create()
            for submission in itertools.chain(*self._batches.values()):
                store.keep_source(submission.sha256, submission.source)

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this judge is closed")


def _warn(event: Step | str) -> None:
    if isinstance(event, str):
        warnings.warn(f"kernelrank: {event}", stacklevel=2)


def _require_text(arguments: Mapping[str, object]) -> None:
    for key, text in arguments.items():
        if not isinstance(text, str):
            raise UsageError(f"`{key}` must be text, not {text!r:.60}")


def _limit(seconds: float | None) -> float | None:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UsageError(f"a time limit must be a number above zero, not {seconds!r}")
    return seconds and min(seconds, LONGEST_LIMIT_S)
