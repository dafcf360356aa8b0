"""Which of a batch's jobs is built next, and which is judged next. docs/builds.md gives the rules."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.executors.builds_ahead import Builder
from harness.executors.request import Request
from harness.model.job import Job
from harness.model.submission import Submission

# How far builds may run ahead, in turns of the builder. Any further, and the cache could drop them unused.
_TURNS_AHEAD = 4


@dataclass(eq=False)
class _Waiting:
    """A job that is near enough its turn to have been loaded."""

    submission: Submission
    job: Job
    is_to_build: bool
    build_ended: threading.Event | None = None
    needs_quiet: bool = False
    number: int = 0  # in the order of judging, once it has been handed out
    losses: int = 0
    has_quiet: bool = False  # it is being judged, and no build may start until that ends

    @property
    def is_built(self) -> bool:
        return not self.is_to_build or bool(self.build_ended and self.build_ended.is_set())


class Batch:
    """Hands out jobs as their builds end, or with `in_order` as their turn comes."""

    def __init__(
        self, jobs: Sequence[Job], load: Callable[[Job], Submission], builder: Builder, in_order: bool
    ) -> None:
        self._later, self._total, self._load = deque(jobs), len(jobs), load
        self._builder, self._in_order = builder, in_order
        self._waiting: list[_Waiting] = []
        self._out: dict[Request, _Waiting] = {}
        self._handed_out = 0
        # One version alone would be built no sooner than in its own run.
        builds_ahead = builder.at_once > 1 and len({*map(_version, jobs)}) > 1
        self._unloaded_builds = {_version(job) for job in jobs if builds_ahead and job.may_build}
        self._may_pair = not in_order and builder.leaves_cores
        self._builds: list[threading.Event] = []
        self.build_count = len(self._unloaded_builds)

    @property
    def status(self) -> str:
        return f"{sum(ended.is_set() for ended in self._builds)} of {self.build_count} built"

    @property
    def is_handed_out(self) -> bool:
        return not (self._later or self._waiting)

    def start_builds(self, wake: Callable[[], None]) -> None:
        """Load the next jobs, and start as many of their builds as may run."""
        builder = self._builder
        while self._later and len(self._waiting) < builder.at_once * _TURNS_AHEAD:
            job = self._later.popleft()
            self._waiting.append(_Waiting(self._load(job), job, _version(job) in self._unloaded_builds))
            self._unloaded_builds.discard(_version(job))
        # A host that has fallen quiet stays so for all the jobs that were waiting for that.
        is_wanted_quiet = not builder.running and any(map(self._needs_quiet, self._ready()))
        if is_wanted_quiet or any(it.has_quiet for it in self._out.values()):
            return
        for it in self._waiting:
            if it.is_to_build and not it.build_ended and builder.running < builder.at_once:
                it.build_ended = builder.start(it.submission, it.job.options, wake)
                self._builds.append(it.build_ended)

    def take(self, beside_a_run: bool) -> Request | None:
        """The next job that can be judged now. `beside_a_run` is for a device that another run is using."""
        is_quiet = not (beside_a_run or self._builder.running)
        if not (it := next((it for it in self._ready() if is_quiet or not self._needs_quiet(it)), None)):
            return None
        self._waiting.remove(it)
        gets_company = len(self._builds) < self.build_count or self._may_be_joined(it)
        it.has_quiet = is_quiet and (self._needs_quiet(it) or not gets_company)
        if not it.number:
            self._handed_out = it.number = self._handed_out + 1
        subject = (f"[{it.number}/{self._total}] " if self._total > 1 else "") + it.submission.name
        options = dataclasses.replace(it.job.options, host_is_busy=not it.has_quiet)
        request = Request(subject, "judge", (it.submission, options), options.patience_s(it.submission.task))
        request.losses, self._out[request] = it.losses, it
        return request

    def can_join(self, request: Request | None) -> bool:
        """Whether a job could use the device that this request leaves free while it compiles."""
        if not (self._may_pair and request in self._out and request and request.compiles_for_long):
            return False
        return not self._out[request].has_quiet and not all(map(self._needs_quiet, self._ready()))

    def finish(self, request: Request) -> None:
        del self._out[request]

    def put_back(self, request: Request, needs_quiet: bool) -> None:
        """Have a job judged again, ahead of those that wait."""
        it = self._out.pop(request)
        it.needs_quiet, it.losses = it.needs_quiet or needs_quiet, request.losses
        self._waiting.insert(0, it)

    def _ready(self) -> Iterator[_Waiting]:
        """The versions of one entry keep their order, and wait for each other's builds in its folder."""
        held = {it.submission.row for it in self._waiting if it.build_ended and not it.is_built}
        held |= {it.submission.row for it in self._out.values() if not it.has_quiet}  # which may come back
        for it in self._waiting[:1] if self._in_order else self._waiting:
            if it.is_built and it.submission.row not in held:
                yield it
            held.add(it.submission.row)

    def _may_be_joined(self, it: _Waiting) -> bool:
        may_compile = it.job.may_build or it.submission.may_tune
        return self._may_pair and may_compile and not self.is_handed_out

    def _needs_quiet(self, it: _Waiting) -> bool:
        return it.needs_quiet or not self._builder.leaves_cores


def _version(job: Job) -> tuple[str, ...]:
    return job.task, job.details["author"], job.details["name"], job.sha256
