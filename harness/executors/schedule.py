"""Which of the queue's next jobs is built next, and which is judged next. docs/builds.md gives the rules."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from harness.executors.builds_ahead import Builder
from harness.executors.placement import Placement
from harness.executors.request import Request
from harness.executors.upcoming import Peek, Upcoming
from harness.executors.work import BuildAhead, Work, version_of
from harness.model.submission import Submission

VALIDATE = "validate"  # the method of a request that belongs to no job
# How far builds may run ahead, in turns of the builder. Any further, and the cache could drop them unused.
_TURNS_AHEAD = 4
# A second judge takes about 5 s to start, and saves about half a second a job.
_LEAST_JOBS_TO_PAIR = 12
# One that an earlier batch started costs nothing more.
_LEAST_JOBS_ONCE_PAIRED = 2
# Precompiling takes about 20 core-seconds, and saves a build about 5.
_LEAST_BUILDS_TO_PRECOMPILE = 12


class Schedule:
    """Hands out work as its builds end, or with `in_order` as its turn comes.

    With nothing `expected`, as on a server, it has no end, and takes a job only when a judge is free for it.
    Those that `peek` shows are built meanwhile, if the judges have cores of their own.
    """

    def __init__(
        self,
        take: Callable[[], Work | None],
        expected: Sequence[Submission],
        builder: Builder,
        in_order: bool,
        peek: Peek | None,
        has_second_judge: bool,
    ) -> None:
        self._take = take
        self._builder = builder
        self._placement = Placement(builder)
        self._in_order = in_order
        self._total = len(expected)
        self._untaken = len(expected)
        self._waiting: list[Work] = []
        self._out: dict[Request, Work] = {}
        self._handed_out = 0
        self._validated: set[tuple[str, str]] = set()  # hosts and tasks
        # One version alone would be built no sooner than in its own run.
        builds_ahead = builder.at_once > 1 and len({*map(version_of, expected)}) > 1
        self._untaken_builds = {version_of(it) for it in expected if builds_ahead and it.may_build}
        self._is_endless = not expected
        self._may_pair = builder.leaves_cores and (self._is_endless or not in_order)
        self._least_to_pair = _LEAST_JOBS_ONCE_PAIRED if has_second_judge else _LEAST_JOBS_TO_PAIR
        self._builds: list[BuildAhead] = []
        self.build_count = len(self._untaken_builds)
        has_cores = builder.at_once > 1 and builder.leaves_cores
        self._upcoming = Upcoming(peek, builder) if peek and has_cores else None

    @property
    def may_build(self) -> bool:
        return bool(self.build_count or self._upcoming)

    @property
    def status(self) -> str:
        return f"{sum(build.ended.is_set() for build in self._builds)} of {self.build_count} built"

    @property
    def is_long(self) -> bool:
        """Whether there are so many jobs that each device should have two judges, which take turns on it."""
        if self._upcoming:
            return self._upcoming.has_at_least(_LEAST_JOBS_TO_PAIR)
        return self._may_pair and self._total >= self._least_to_pair

    @property
    def wants_pairs(self) -> bool:
        """Whether second judges should start now, which takes the host for some seconds."""
        return not self._is_kept_quiet and self.is_long

    @property
    def waits_for_builds(self) -> bool:
        """Whether a batch's judges, with cores of their own, have nothing to judge until a build ends."""
        return self._builder.leaves_cores and not (self._is_endless or self._out or any(self._ready()))

    @property
    def is_done(self) -> bool:
        """Whether all the work that was expected has ended."""
        return bool(self._total) and not (self._untaken or self._waiting or self._out)

    @property
    def running(self) -> list[Work]:
        return [*self._out.values()]

    def start_builds(self, wake: Callable[[], None]) -> None:
        """Take the next jobs, and start as many of their builds as may run."""
        builder = self._builder
        while self._untaken and len(self._waiting) < builder.at_once * _TURNS_AHEAD:
            self._untaken = self._untaken - 1 if self._take_next() else 0
        if self._is_wanted_quiet or self._is_kept_quiet:
            return
        if self._waiting and self.build_count >= _LEAST_BUILDS_TO_PRECOMPILE:
            builder.precompile(self._waiting[0].submission.task, wake)
        for work in self._waiting:
            if work.is_to_build and not work.build and builder.running < builder.at_once:
                unused = [other.build for other in self._waiting if other.build]
                work.build = builder.start(work, unused, wake)
                self._builds.append(work.build)
        # With nothing taken a judge is free, and builds the next entry sooner in its own run.
        if self._upcoming and self._taken and not any(work.needs_quiet for work in self._waiting):
            self._upcoming.start(self._taken, wake)

    def take(self, host: str, beside_a_run: bool) -> Request | None:
        """The next job for a judge on this host. `beside_a_run` is for a device that another run is using."""
        has_builds = self._builder.builds_on(host)
        is_quiet = not (beside_a_run or (has_builds and self._builder.running))
        # A host with no builds of its own may look past all those that the others are making.
        most_waiting = self._builder.at_once + (0 if has_builds else 1)
        while True:
            ready = [*self._ready(unbuilt_too=not has_builds)]
            ready = [work for work in ready if not (beside_a_run and self._must_run_alone(work))]
            ready = [work for work in ready if is_quiet or not self._needs_quiet(work)]
            work = self._placement.choose(ready, host)
            if work:
                break
            if self._total or len(self._waiting) >= most_waiting or not self._take_next():
                return None
        has_builds_to_start = bool(self._upcoming and self._upcoming.unbuilt(self._taken))
        self._waiting.remove(work)
        if not work.is_built:  # so its own run builds it
            work.is_to_build = False
            self.build_count -= 1
        has_builds_to_start |= len(self._builds) < self.build_count
        will_share_host = has_builds and (has_builds_to_start or self._may_be_joined(work))
        work.host = host
        work.has_quiet = is_quiet and (self._needs_quiet(work) or not will_share_host)
        work.subject = work.subject or self._next_subject(work)
        options = dataclasses.replace(
            work.options,
            host_is_busy=not work.has_quiet,
            # On a server the other run is a rival's, which an entry that claims to compile could disturb.
            lends_device=work.has_quiet or not self._is_endless,
            import_has_failed=bool(work.build and work.build.import_has_failed),
        )
        patience_s = options.patience_s(work.submission.task)
        method, arguments = work.tool or ("judge", (work.submission, options))
        if work.judged:
            method, arguments = "complete", (*arguments, work.judged)
            work.judged = None
        request = Request(work.subject, method, arguments, patience_s, work.needs_whole_device)
        self._out[request] = work
        return request

    def take_validation(self, host: str) -> Request | None:
        """A request to validate the task of a job that is still being built, if this host has not yet."""
        for work in self._waiting:
            task = work.submission.task
            if work.is_built or work.tool or (host, task.name) in self._validated:
                continue
            self._validated.add((host, task.name))
            return Request("building", VALIDATE, (task, work.options), work.options.patience_s(task))
        return None

    def can_join(self, request: Request | None) -> bool:
        """Whether a second judge could use the device while this request starts a worker or compiles."""
        if not (self._may_pair and request and request in self._out) or self._out[request].has_quiet:
            return False
        if self._is_endless:
            return not any(map(self._must_run_alone, [self._out[request], *self._waiting])) and self.is_long
        is_worth_it = (self.is_long or request.compiles_for_long) and not self._is_wanted_quiet
        return is_worth_it and not all(map(self._needs_quiet, self._ready()))

    def finish(self, request: Request) -> Work:
        return self._out.pop(request)

    def drop(self, is_wanted: Callable[[Work], bool]) -> list[Request]:
        """Forget the work that is no longer wanted. Returns those of its requests that are being judged."""
        self._waiting = [work for work in self._waiting if is_wanted(work)]
        unwanted = [request for request, work in self._out.items() if not is_wanted(work)]
        for request in unwanted:
            del self._out[request]
        return unwanted

    def put_back(self, work: Work) -> None:
        """Have work that has finished judged again, ahead of all that waits."""
        self._waiting.insert(0, work)

    def _take_next(self) -> bool:
        work = self._take()
        if work is None:
            return False
        work.is_to_build = version_of(work.submission) in self._untaken_builds
        self._untaken_builds.discard(version_of(work.submission))
        if self._upcoming:
            self._upcoming.hand_over(work)
        self._waiting.append(work)
        return True

    @property
    def _is_wanted_quiet(self) -> bool:
        """A host whose builds have ended stays quiet for all the jobs that were waiting for that."""
        return not self._builder.running and any(map(self._needs_quiet, self._ready()))

    @property
    def _is_kept_quiet(self) -> bool:
        """Whether a run needs quiet where builds are made. No build starts then, on any host."""
        return any(work.has_quiet and self._builder.builds_on(work.host) for work in self._out.values())

    @property
    def _taken(self) -> list[Work]:
        return [*self._waiting, *self._out.values()]

    def _next_subject(self, work: Work) -> str:
        if self._is_endless:
            return f"entry {work.job_id}"
        self._handed_out += 1
        count = f"[{self._handed_out}/{self._total}] " if self._total > 1 else ""
        return count + work.submission.name

    def _ready(self, unbuilt_too: bool = False) -> Iterator[Work]:
        """The work that could start. An entry's versions keep their order, and wait for their builds."""
        held = {work.submission.row for work in self._waiting if work.build and not work.is_built}
        for work in self._waiting[:1] if self._in_order and self._total else self._waiting:
            has_its_turn = work.submission.row not in held and not self._could_overtake(work)
            if has_its_turn and (work.is_built or unbuilt_too):
                yield work
            held.add(work.submission.row)

    def _could_overtake(self, work: Work) -> bool:
        """Whether an earlier version of the same entry is being judged, and may have to be tried again."""
        if self._is_endless:  # a server's boards do not go by the order of versions
            return False
        return any(
            other.submission.row == work.submission.row
            and (other.submission.source != work.submission.source or not other.has_quiet)
            for other in self._out.values()
        )

    def _may_be_joined(self, work: Work) -> bool:
        if self._is_endless:
            return self.is_long
        may_compile = work.submission.may_build or work.submission.may_tune
        return self._may_pair and bool(self._untaken or self._waiting) and (self.is_long or may_compile)

    def _must_run_alone(self, work: Work) -> bool:
        """On a server, a tool's request would lend the device to a rival's run, having options of its own."""
        return work.needs_quiet or (self._is_endless and work.tool is not None)

    def _needs_quiet(self, work: Work) -> bool:
        return work.needs_quiet or not self._builder.leaves_cores
