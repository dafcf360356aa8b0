"""Handing work to judges, each of which has a device to itself or takes turns on it with a second.

Judges are known by their *places*. A place is the name of somewhere that one judge can run, such as "GPU 0".

Only the caller records a run, and it gets each result once. So work that is lost can simply be done again.
"""

import functools
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from harness.common.errors import JudgeLost, MachineError, NeedsQuietHost, NeedsWholeDevice, UsageError
from harness.common.locks import Progress
from harness.common.text import some
from harness.executors.builds_ahead import Builder
from harness.executors.request import Request
from harness.executors.schedule import VALIDATE, Schedule
from harness.executors.upcoming import Peek
from harness.executors.work import Work
from harness.model.device_kind import kind_named
from harness.model.events import Listener, Step
from harness.model.retry import TRIES
from harness.model.submission import Submission

_POLL_S = 1.0
# How long the first judge waits for the others, to see whether they all have one model of device.
_GATHERING_S = 15
# For a question that takes a judge no work.
_ANSWER_S = 60


class RemoteJudge(Protocol):
    """A judge in another process, here or on another machine. `JudgeProcess` is the local kind."""

    host: str  # the name of its node, or empty off a cluster
    model: str
    kind: str
    cautions: list[str]  # what the user should be told of its machine

    def is_alive(self) -> bool: ...

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any: ...

    def close(self) -> None: ...


# Gives the places where a judge could run now, by name, each with a function that starts one there.
JudgeStarters = Callable[[], Mapping[str, Callable[[], RemoteJudge]]]


class _Ended(NamedTuple):
    """The event that a request has ended at a place, or that the start of a judge there has."""

    place: str
    request: Request | None  # None for the start of a judge
    outcome: Any  # the result, the new judge, or an exception


class Executor:
    """Runs jobs on one model of device, and replaces a judge that died or hung."""

    def __init__(
        self, starters: JudgeStarters, model: str | None, listener: Listener, builder: Builder
    ) -> None:
        """Wait for judges, and choose the model of device: the one that has `model` in its name."""
        self._starters = starters
        self._listener = listener
        self._builder = builder
        self._is_closed = False
        self._status = ""  # of the builds, as it was last reported
        self._events: queue.SimpleQueue[Step | _Ended | None] = queue.SimpleQueue()
        # The next five are all by place.
        self._judges: dict[str, RemoteJudge] = {}
        self._busy: dict[str, Request | None] = {}  # None while its judge starts
        self._second_of: dict[str, str] = {}  # the place of another judge on the same device
        self._hosts: dict[str, str] = {}  # of the first judges, even those that have since ended
        self._failures: Counter[str] = Counter()
        self._last_error: Exception = MachineError("there is no device to judge on")
        self._start(starters())
        fitting = self._gather_judges(model or "")
        if not self._judges:
            raise self._last_error
        if len(fitting) != 1:
            models = some(sorted(fitting or {judge.model for judge in self._judges.values()}))
            self.close()
            raise UsageError(
                f"a batch is for one model of device, and here are {models}; choose with --model"
            )
        [(self.model, self.kind)] = fitting.items()
        self._note_hosts()

    def schedule(
        self,
        take: Callable[[], Work | None],
        expected: Sequence[Submission],
        in_order: bool,
        peek: Peek | None = None,
    ) -> Schedule:
        """A schedule for the work that `take` gives. What is `expected`, or `peek` shows, is built ahead."""
        self._note_hosts()
        if len(expected) != 1:  # a single job gains nothing, and on a cluster this takes a moment
            judges = Counter(self._hosts.values())
            self._builder.add_hosts(judges if kind_named(self.kind).is_gpu else dict.fromkeys(judges, 0))
        has_second_judge = any(place in self._judges for place in self._second_of.values())
        schedule = Schedule(take, expected, self._builder, in_order, peek, has_second_judge)
        if schedule.may_build:
            self._builder.learn_target(
                lambda: self.call(Request("kernelrank", "build_target", (), _ANSWER_S))
            )
        return schedule

    def step(self, schedule: Schedule) -> tuple[Work, Any] | None:
        """Give each idle judge some work, and wait a moment.

        Returns the work that has ended, if any has, with its run and attachments or with its exception.
        """
        self._note_hosts()
        schedule.start_builds(self.wake)
        if schedule.is_done:
            return None
        while self._hand_out(schedule):
            schedule.start_builds(self.wake)
        self._start_second_judges(schedule)
        if schedule.waits_for_builds:
            self._validate_ahead(schedule)
        only_builds_run = schedule.build_count and not any(self._busy.values())
        if only_builds_run and self._status != schedule.status:
            self._status = schedule.status
            self._listener(Step("building", self._status))
        request, outcome = self._wait()
        if request is None:
            return None
        if request.method == VALIDATE:
            self._status = ""  # which its steps have replaced
            return None
        work = schedule.finish(request)
        if isinstance(outcome, NeedsQuietHost):
            work.needs_quiet = True
            work.needs_whole_device = isinstance(outcome, NeedsWholeDevice)
            work.judged = outcome.judged
            schedule.put_back(work)
            return None
        return work, outcome

    def call(self, request: Request) -> Any:
        """Have any judge do one thing that leaves no record, and return the result."""
        tries = 0
        with self.ending_what_runs():
            while True:
                idle = self._idle_places()
                if idle and request not in self._busy.values():
                    self._hand_over(idle[0], request)
                ended, outcome = self._wait()
                if not ended:
                    continue
                tries += 1
                tries_again = isinstance(outcome, JudgeLost) and tries < TRIES
                if not tries_again:
                    break
                self._listener(f"Lost {request.subject} ({outcome}); doing it again.")
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def wake(self) -> None:
        """End a wait for events, from any thread."""
        self._events.put(None)

    def subjects(self) -> dict[str, str]:
        """The subject of each judge's request, by its place; empty for one that is idle.

        A second judge has no place of its own here.
        """
        subjects = {}
        for place in self._usable_judges():
            if place in self._second_of.values():
                continue
            request = self._busy.get(place) or self._busy.get(self._second_of.get(place, ""))
            subjects[place] = request.subject if request else ""
        return subjects

    def close(self) -> None:
        self._is_closed = True
        self._builder.close()
        while self._judges:
            _, judge = self._judges.popitem()
            judge.close()

    @contextmanager
    def ending_what_runs(self) -> Iterator[None]:
        """End the requests that outlast the block, as after Ctrl-C. They would answer the next caller."""
        try:
            yield
        finally:
            self.end([request for request in self._busy.values() if request])

    def end(self, requests: Sequence[Request]) -> None:
        """End requests by ending their judges. Others are started when they are needed."""
        for place in [place for place, request in self._busy.items() if request in requests]:
            del self._busy[place]
            self._judges.pop(place).close()

    def _gather_judges(self, wanted: str) -> dict[str, str]:
        """Wait for judges to start. Returns the kind of each model of device with `wanted` in its name."""
        fitting: dict[str, str] = {}
        deadline = float("inf")
        while self._busy and time.monotonic() < deadline:
            self._next_outcome()
            fitting = {
                judge.model: judge.kind
                for judge in self._judges.values()
                if wanted.lower() in judge.model.lower()
            }
            if fitting:
                deadline = min(deadline, time.monotonic() + _GATHERING_S)
        return fitting

    def _usable_judges(self) -> dict[str, RemoteJudge]:
        """The judges whose device is of the chosen model, by place."""
        return {place: judge for place, judge in self._judges.items() if judge.model == self.model}

    def _note_hosts(self) -> None:
        hosts = {place: judge.host for place, judge in self._usable_judges().items()}
        self._hosts |= {place: host for place, host in hosts.items() if place not in self._second_of.values()}
        self._builder.judges = Counter(hosts.values())

    def _hand_out(self, schedule: Schedule) -> bool:
        """Give one idle judge a job, if there is one for it."""
        partners = self._second_of | {second: first for first, second in self._second_of.items()}
        for place in self._idle_places():
            other = self._busy.get(partners[place]) if place in partners else None
            if other and not schedule.can_join(other):
                continue
            request = schedule.take(self._judges[place].host, beside_a_run=bool(other))
            if request:
                if request.needs_whole_device and partners.get(place) in self._judges:
                    self._judges.pop(partners[place]).close()
                self._hand_over(place, request)
                return True
        return False

    def _validate_ahead(self, schedule: Schedule) -> None:
        """Give the judges that are waiting for builds the tasks of those builds to validate."""
        for place in self._idle_places():
            request = schedule.take_validation(self._judges[place].host)
            if request:
                self._hand_over(place, request)

    def _start_second_judges(self, schedule: Schedule) -> None:
        """Start another judge on each device that one alone would often leave idle."""
        alone = [place for place in self._usable_judges() if self._second_of.get(place) not in self._judges]
        alone = [place for place in alone if place not in self._second_of.values()]
        alone = [place for place in alone if self._builder.builds_on(self._judges[place].host)]
        wanted = [
            place for place in alone if schedule.can_join(self._busy.get(place)) or schedule.wants_pairs
        ]
        if not wanted:
            return
        starters = self._starters()
        for place in starters.keys() & wanted:
            second_place = f"{place} (second judge)"
            self._second_of[place] = second_place
            self._start({second_place: starters[place]})

    def _idle_places(self) -> list[str]:
        """The places whose judges are ready. With none, judges are started wherever they are missing."""
        idle = []
        for place, judge in self._usable_judges().items():
            if place in self._busy:
                continue
            if judge.is_alive():
                idle.append(place)
            else:
                self._judges.pop(place).close()
        has_idle_first_judge = any(place not in self._second_of.values() for place in idle)
        if not has_idle_first_judge:
            self._start(self._starters())
        return idle

    def _wait(self) -> tuple[Request | None, Any]:
        if not self._busy and not self._usable_judges():
            raise MachineError(f"no device is left ({self._last_error})")
        return self._next_outcome()

    def _start(self, starters: Mapping[str, Callable[[], RemoteJudge]]) -> None:
        for place, start in starters.items():
            is_vacant = place not in self._judges and place not in self._busy
            if is_vacant and self._failures[place] < TRIES:
                self._in_background(place, None, start)

    def _hand_over(self, place: str, request: Request) -> None:
        def progress(text: str) -> None:
            request.note_step(text)
            self._events.put(Step(request.subject, text))

        progress("starting")
        judge = self._judges[place]
        call = functools.partial(judge.call, request.method, request.arguments, request.patience_s, progress)
        self._in_background(place, request, call)

    def _in_background(self, place: str, request: Request | None, work: Callable[[], Any]) -> None:
        def attempt() -> None:
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            self._events.put(_Ended(place, request, outcome))
            has_started = request is None and not isinstance(outcome, Exception)
            if has_started and self._is_closed:
                outcome.close()

        self._busy[place] = request
        threading.Thread(target=attempt, daemon=True).start()

    def _next_outcome(self) -> tuple[Request | None, Any]:
        """Wait a moment for an event, and handle it. Returns the request that it ends, if any."""
        try:
            event = self._events.get(timeout=_POLL_S)
        except queue.Empty:
            event = None
        if isinstance(event, Step):
            self._listener(event)
        elif event is not None and self._is_awaited(event):
            del self._busy[event.place]
            if isinstance(event.outcome, Exception):
                self._last_error = event.outcome
            if event.request:
                return event.request, event.outcome
            self._started(event.place, event.outcome)
        return None, None

    def _is_awaited(self, ended: _Ended) -> bool:
        """Whether this is what its place is busy with, and not a request that was given up."""
        return ended.place in self._busy and self._busy[ended.place] is ended.request

    def _started(self, place: str, outcome: Any) -> None:
        """Take on a judge that has started, or count the failure to start one."""
        if not isinstance(outcome, Exception):
            self._judges[place] = outcome
            self._failures[place] = 0
            for caution in outcome.cautions:
                self._listener(caution)
            return
        # Another try would meet the same usage error.
        self._failures[place] += TRIES if isinstance(outcome, UsageError) else 1
        if self._judges or self._busy:
            self._listener(f"No judge on {place}: {outcome}")
