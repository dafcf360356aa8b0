"""Judging source text from Python."""

import asyncio
import dataclasses
import inspect
import itertools
import os
import secrets
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from harness.api.arguments import Item, Settings, validated
from harness.api.session import Opening, Session, close_session, session_of
from harness.common.errors import UsageError
from harness.formats.kernelbench.format import problem_from_text
from harness.model.job import DEVICES, HOSTS, Devices, Options
from harness.model.run import Run
from harness.model.sandbox_layers import LAYERS
from harness.model.submission import Submission
from harness.model.task import Task
from harness.service.calls import BATCH_SIZE, CLOSED
from harness.service.tools import describe
from harness.submission.read import submission_from_text
from harness.views.prompt import prompt_for

_Folder = str | os.PathLike[str]


class Judge:
    """Judges source text, and stays warm until it is closed.

    Threads and tasks may share one. In another process, a copy opens its own judge when it is first used.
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
        ssh: str | None = None,
        ray: str | None = None,
        model: str | None = None,
        server: str | None = None,
        token: str | None = None,
    ) -> None:
        chooses_machine = device != "auto" or ssh or ray or model or require_sandbox or not sandbox
        if server is not None and (chooses_machine or competition or out):
            raise UsageError(
                "a server has its own tasks, devices, sandbox and results; give only `task` and `token`"
            )
        if not (DEVICES.fullmatch(str(device)) or device == "cuda:all"):
            raise UsageError(f"the device {device!r} is not auto, cpu, cuda, cuda:N or cuda:all")
        if ssh is not None and not HOSTS.fullmatch(str(ssh)):
            raise UsageError(f"{ssh!r} is not a host as ssh takes it, such as me@gpu-box")
        self._opening = Opening(
            token=secrets.token_hex(8),
            task=task and os.fspath(task),
            devices=Devices(str(device), ray=ray, model=model, ssh=ssh),
            competition=None if competition is None else Path(competition).resolve(),
            out=None if out is None else Path(out).absolute(),
            server=server,
            server_token=token,
        )
        self._confinement = Options(require_sandbox=require_sandbox, sandbox=LAYERS if sandbox else ())
        self._is_closed = False
        self.device = self._session.device
        weakref.finalize(self, close_session, self._opening)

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
        problem: str | None = None,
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
        future = self._start(locals())
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def arun(self, source: str, *, deadline_s: float | None = None, **keywords: Any) -> Run:
        """`run`, without blocking. Cancelling it ends the run. So does `deadline_s`, with TimeoutError."""
        arguments = inspect.signature(self.run).bind(source, **keywords)
        arguments.apply_defaults()
        await asyncio.to_thread(lambda: self._session)  # which takes seconds, the first time in a process
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._start(arguments.arguments)), deadline_s)
        except asyncio.TimeoutError:
            raise TimeoutError(f"there was no verdict within {deadline_s} s") from None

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

        An item is text, or a dict with `source` and any of `files`, `task`, `problem`, `name` and `author`.
        """
        if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable):
            raise UsageError(f"`sources` must be a list or a generator of sources, not {sources!r:.60}")
        options = validated(Settings, locals()).options(self._confinement)
        usual = {"source": None, "files": None, "task": task, "problem": None, "name": None, "author": author}

        def submission(item: str | Mapping[str, Any]) -> Submission:
            own = {**item} if isinstance(item, Mapping) else {"source": item}
            unknown = own.keys() - usual.keys()
            if unknown:
                raise UsageError(f"an item may have {', '.join(usual)}, but not {unknown.pop()!r}")
            return self._submission(usual | own)

        submissions = map(submission, sources)
        batches = iter(lambda: [*itertools.islice(submissions, BATCH_SIZE)], [])
        return (run for batch in batches for run in self._judge(batch, options))

    def describe(self, task: str | None = None, *, problem: str | None = None) -> str:
        """A task as text for a prompt: what to write, its rules, tensors and shapes, and its reference."""
        session = self._session
        name = task or session.task
        if problem is not None:
            chosen = self._problem(problem, task)
        else:
            chosen = session.competition.task(name) if name else session.competition.default_task
        with session.calls.service() as service:
            tensors = describe(service, chosen)
        return prompt_for(chosen, tensors, self.device, session.device_kind)

    def log(self, run: Run) -> str:
        """What the entry printed."""
        return self._session.log(run)

    def close(self) -> None:
        """End this process's judge. Calls that wait for it raise UsageError."""
        self._is_closed = True
        close_session(self._opening)

    @property
    def _session(self) -> Session:
        return session_of(self._opening, self._require_open)

    def _require_open(self) -> None:
        if self._is_closed:
            raise UsageError(CLOSED)

    def _start(self, arguments: Mapping[str, Any]) -> "Future[Run]":
        submission = self._submission(arguments)
        options = validated(Settings, arguments).options(self._confinement)
        [future] = self._session.calls.add([submission], options)
        return future

    def _submission(self, arguments: Mapping[str, Any]) -> Submission:
        item = validated(Item, {**arguments, "files": arguments["files"] or None})
        session = self._session
        competition = session.competition
        task = item.task or session.task
        if item.problem is not None:
            problem = self._problem(item.problem, item.task)
            competition = dataclasses.replace(competition, tasks={problem.name: problem})
            task = problem.name
        return submission_from_text(item.source, competition, task, item.name, item.author, item.files or {})

    def _problem(self, text: str, task: str | None) -> Task:
        if task is not None:
            raise UsageError("give `task` or `problem`, and not both")
        return problem_from_text(text, self._session.competition.root)

    def _judge(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        futures = self._session.calls.add(submissions, options)
        try:
            for future in futures:
                yield future.result()
        finally:
            for future in futures:
                future.cancel()
