"""Handing work to judges, each of which has a device to itself.

Only the caller records a run, and it gets each result once. So work that is lost can simply be done again.
"""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from harness.common.errors import JudgeLost, MachineError, NeedsQuietHost, UsageError
from harness.common.locks import Progress
from harness.common.text import some
from harness.executors.builds_ahead import Builder
from harness.executors.request import Request
from harness.executors.schedule import Schedule, Work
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

    model: str
    kind: str
    cautions: list[str]  # what the user should be told of its machine

    def is_alive(self) -> bool: ...

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any: ...

    def close(self) -> None: ...


# Gives the places where a judge could run now, by name, each with a function that starts one there.
JudgeStarters = Callable[[], Mapping[str, Callable[[], RemoteJudge]]]


class Executor:
    """Runs jobs on one model of device, and replaces a judge that died or hung."""

    def __init__(
        self, places: JudgeStarters, model: str | None, listener: Listener, builder: Builder
    ) -> None:
        """Wait for judges, and choose the model of device: the one that has `model` in its name."""
        self._places = places
        self._listener = listener
        self._builder = builder
        self._status = ""  # of the builds, as it was last reported
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._judges: dict[str, RemoteJudge] = {}
        self._busy: dict[str, Request | None] = {}  # None while its judge starts
        self._second_of: dict[str, str] = {}  # a place's name for another judge of the same device
        self._failures: Counter[str] = Counter()
        self._last_error: Exception = MachineError("there is no device to judge on")
        self._start(places())
        fitting, deadline = dict[str, str](), float("inf")
        while self._busy and time.monotonic() < deadline:
            self._next_outcome()
            fitting = {
                j.model: j.kind for j in self._judges.values() if (model or "").lower() in j.model.lower()
            }
            deadline = min(deadline, time.monotonic() + _GATHERING_S) if fitting else deadline
        if not self._judges:
            raise self._last_error
        if len(fitting) != 1:
            models = some(sorted(fitting or {judge.model for judge in self._judges.values()}))
            self.close()
            raise UsageError(
                f"a batch is for one model of device, and here are {models}; choose with --model"
            )
        [(self.model, self.kind)] = fitting.items()
        builder.share_host(sum(judge.model == self.model for judge in self._judges.values()), self.kind)

    def schedule(
        self, take: Callable[[], Work | None], expected: Sequence[Submission], in_order: bool
    ) -> Schedule:
        """A schedule for the work that `take` gives. If all of it is `expected`, it is built ahead."""
        schedule = Schedule(take, expected, self._builder, in_order)
        if schedule.build_count:
            self._builder.open(lambda: self.call(Request("kernelrank", "build_target", (), _ANSWER_S)))
        return schedule

    def step(self, schedule: Schedule) -> tuple[Work, Any] | None:
        """Give each idle judge some work, and wait a moment.

        Returns the work that has ended, if any has, with its run and attachments or with its exception.
        """
        schedule.start_builds(self.wake)
        while self._hand_out(schedule):
            schedule.start_builds(self.wake)
        if schedule.is_done:
            return None
        self._start_second_judges(schedule)
        if schedule.build_count and not any(self._busy.values()) and self._status != schedule.status:
            self._status = schedule.status
            self._listener(Step("building", self._status))
        request, outcome = self._wait()
        if request is None:
            return None
        work = schedule.finish(request)
        if isinstance(outcome, NeedsQuietHost):
            work.needs_quiet = True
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
                if not (isinstance(outcome, JudgeLost) and tries < TRIES):
                    break
                self._listener(f"Lost {request.subject} ({outcome}); doing it again.")
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def wake(self) -> None:
        """End a wait for events, from any thread."""
        self._events.put(None)

    def subjects(self) -> dict[str, str]:
        """The subject of each judge's request, by its place; empty for one that is idle."""
        places = {place: self._busy.get(place) for place, j in self._judges.items() if j.model == self.model}
        return {place: request.subject if request else "" for place, request in places.items()}

    def close(self) -> None:
        self._builder.close()
        while self._judges:
            self._judges.popitem()[1].close()

    @contextmanager
    def ending_what_runs(self) -> Iterator[None]:
        """After an error or Ctrl-C, what is still running would answer the next caller."""
        try:
            yield
        finally:
            for place in [place for place, request in self._busy.items() if request]:
                del self._busy[place]
                self._judges.pop(place).close()

    def _hand_out(self, schedule: Schedule) -> bool:
        """Give one idle judge a job, if there is one for it."""
        partners = self._second_of | {second: first for first, second in self._second_of.items()}
        for place in self._idle_places():
            other = self._busy.get(partners[place]) if place in partners else None
            if other and not schedule.can_join(other):
                continue
            request = schedule.take(beside_a_run=bool(other))
            if request:
                self._hand_over(place, request)
                return True
        return False

    def _start_second_judges(self, schedule: Schedule) -> None:
        """A run leaves its device free while it compiles, and another judge can use it meanwhile."""
        if compiling := [place for place, it in self._busy.items() if schedule.can_join(it)]:
            starts = self._places()
            for place in starts.keys() & compiling:
                self._second_of[place] = f"{place} (second judge)"
                self._start({self._second_of[place]: starts[place]})

    def _idle_places(self) -> list[str]:
        """Those whose judges are ready. With none, judges are started wherever they are missing."""
        for place, judge in [*self._judges.items()]:
            if place not in self._busy and judge.model == self.model and not judge.is_alive():
                self._judges.pop(place).close()
        idle = [
            at for at, judge in self._judges.items() if at not in self._busy and judge.model == self.model
        ]
        if all(place in self._second_of.values() for place in idle):
            self._start(self._places())
        return idle

    def _wait(self) -> tuple[Request | None, Any]:
        if not (self._busy or any(judge.model == self.model for judge in self._judges.values())):
            raise MachineError(f"no device is left ({self._last_error})")
        return self._next_outcome()

    def _start(self, places: Mapping[str, Callable[[], RemoteJudge]]) -> None:
        for place, start in places.items():
            if place not in {*self._judges, *self._busy} and self._failures[place] < TRIES:
                self._in_background(place, None, start)

    def _hand_over(self, place: str, request: Request) -> None:
        def progress(text: str) -> None:
            request.note_step(text)
            self._events.put(Step(request.subject, text))

        progress("starting")
        judge, what = self._judges[place], (request.method, request.arguments, request.patience_s)
        self._in_background(place, request, lambda: judge.call(*what, progress))

    def _in_background(self, place: str, request: Request | None, work: Callable[[], Any]) -> None:
        def attempt() -> None:
            try:
                self._events.put((place, request, work()))
            except Exception as error:
                self._events.put((place, request, error))

        self._busy[place] = request
        threading.Thread(target=attempt, daemon=True).start()

    def _next_outcome(self) -> tuple[Request | None, Any]:
        """Wait a moment for an event, and handle it. Returns the request that it ends, if any."""
        with suppress(queue.Empty):
            if isinstance(event := self._events.get(timeout=_POLL_S), Step):
                self._listener(event)
            elif event and self._busy.get(event[0], False) is event[1]:
                place, request, outcome = event
                del self._busy[place]
                if isinstance(outcome, Exception):
                    self._last_error = outcome
                if request:
                    return request, outcome
                self._started(place, outcome)
        return None, None

    def _started(self, place: str, outcome: Any) -> None:
        if not isinstance(outcome, Exception):
            self._judges[place], self._failures[place] = outcome, 0
            for caution in outcome.cautions:
                self._listener(caution)
            return
        self._failures[place] += TRIES if isinstance(outcome, UsageError) else 1
        if self._judges or self._busy:
            self._listener(f"No judge on {place}: {outcome}")
