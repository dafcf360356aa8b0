"""Handing jobs to judges, each of which has a device to itself.

Only the caller records a run, and it gets each result once. So work that is lost can simply be done again.
"""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from harness.errors import GaveUp, JudgeLost, MachineError, UsageError
from harness.executors.stages import stages
from harness.locks import Progress
from harness.model.events import Listener, Step
from harness.model.job import Job
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.text import some

# For a request that keeps ending its judge, and for a place where no judge will start.
_ATTEMPTS = 3
_POLL_S = 1.0
# How long the first judge waits for the others, to see whether they all have one model of device.
_GATHERING_S = 15


class RemoteJudge(Protocol):
    """A judge in another process, here or on another machine. `JudgeProcess` is the local kind."""

    model: str
    kind: str
    cautions: list[str]  # what the user should be told of its machine

    def is_alive(self) -> bool: ...

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any: ...

    def close(self) -> None: ...


# Gives the places where a judge could run now, by name, each with a function that starts one there.
Places = Callable[[], Mapping[str, Callable[[], RemoteJudge]]]


@dataclass
class Request:
    """One thing for a judge to do. executors/host.py lists the methods."""

    subject: str
    method: str
    arguments: Sequence[Any]
    patience_s: float  # a judge that reports no progress for this long has hung
    losses: int = 0


class Executor:
    """Runs jobs on one model of device, and replaces a judge that died or hung."""

    def __init__(self, places: Places, model: str | None, listener: Listener) -> None:
        """Wait for judges, and choose the model of device: the one that has `model` in its name."""
        self._places, self._listener = places, listener
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._judges: dict[str, RemoteJudge] = {}
        self._busy: dict[str, Request | None] = {}  # None while its judge starts
        self._failures: Counter[str] = Counter()
        self._last_error: Exception = MachineError("there is no device to judge on")
        self._start_judges()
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

    def run(
        self, jobs: Sequence[Job], load: Callable[[Job], Submission], builds_at_once: int | None
    ) -> Iterator[tuple[Run, Attachments]]:
        """Judge each job, and yield the runs as they finish. `load` fetches a job's source and task."""
        numbers = iter(range(1, len(jobs) + 1))

        def judging(job: Job) -> Request:
            submission, count = load(job), f"[{next(numbers)}/{len(jobs)}] " if len(jobs) > 1 else ""
            return Request(
                count + submission.name,
                "judge",
                (submission, job.options),
                job.options.patience_s(submission.task),
            )

        lost: list[str] = []
        for group, at_once, stage in stages(jobs, builds_at_once):
            if submissions := [*map(load, group)]:
                longest_s = max(group[0].options.patience_s(submission.task) for submission in submissions)
                arguments = submissions, group[0].options, at_once
                [
                    *self._perform(
                        iter([Request(f"building {len(group)} entries", "prebuild", arguments, longest_s)]),
                        [],
                    )
                ]
            yield from self._perform(map(judging, stage), lost)
        if lost:
            raise GaveUp(f"gave up {some(lost)}, after losing {_ATTEMPTS} judges to it")

    def call(self, request: Request) -> Any:
        """Have any judge do one thing, and return the result."""
        for result in [*self._perform(iter([request]), [])]:
            return result
        raise self._last_error

    def step(self, take: Callable[[], Request | None]) -> tuple[Request | None, Any]:
        """For a caller with a queue of its own: give each idle judge what `take` has, and wait a moment.

        Returns a request that has ended, if any, with its result or its exception.
        """
        while (place := self._idle_place()) and (request := take()):
            self._hand_over(place, request)
        if not (self._judges or self._busy):
            raise MachineError(f"no device is left ({self._last_error})")
        return self._next_outcome()

    def wake(self) -> None:
        """End the wait of `step`, from any thread."""
        self._events.put(Step("", ""))

    def subjects(self) -> dict[str, str]:
        """The subject of each judge's request, by its place; empty for one that is idle."""
        places = {place: self._busy.get(place) for place, j in self._judges.items() if j.model == self.model}
        return {place: request.subject if request else "" for place, request in places.items()}

    def close(self) -> None:
        while self._judges:
            self._judges.popitem()[1].close()

    def _perform(self, requests: Iterator[Request], lost: list[str]) -> Iterator[Any]:
        """Yield results as they come. A judge gets its next request only once its last result is taken."""
        waiting = deque[Request]()
        try:
            while True:
                waiting.extend([] if waiting else filter(None, [next(requests, None)]))
                if waiting and (place := self._idle_place()):
                    self._hand_over(place, waiting.popleft())
                    continue
                if not (waiting or any(self._busy.values())):
                    return
                if not self._busy:
                    raise MachineError(f"no device is left ({self._last_error})")
                request, outcome = self._next_outcome()
                if request and isinstance(outcome, JudgeLost):
                    request.losses += 1
                    again = request.losses < _ATTEMPTS
                    plan = "doing it again" if again else "giving it up"
                    self._listener(f"Lost {request.subject} ({outcome}); {plan}.")
                    waiting.appendleft(request) if again else lost.append(request.subject)
                elif request and isinstance(outcome, Exception):
                    raise outcome
                elif request:
                    yield outcome
        finally:  # after an error or Ctrl-C, what is still running would answer the next caller
            for place in [place for place, request in self._busy.items() if request]:
                del self._busy[place]
                self._judges.pop(place).close()

    def _idle_place(self) -> str | None:
        """A place whose judge is ready. With none, judges are started wherever they are missing."""
        for place, judge in [*self._judges.items()]:
            if place not in self._busy and judge.model == self.model:
                if judge.is_alive():
                    return place
                self._judges.pop(place).close()
        self._start_judges()
        return None

    def _start_judges(self) -> None:
        for place, start in self._places().items():
            if place not in {*self._judges, *self._busy} and self._failures[place] < _ATTEMPTS:
                self._in_background(place, None, start)

    def _hand_over(self, place: str, request: Request) -> None:
        def progress(text: str) -> None:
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
            elif self._busy.get(event[0], False) is event[1]:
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
        self._failures[place] += _ATTEMPTS if isinstance(outcome, UsageError) else 1
        if self._judges or self._busy:
            self._listener(f"No judge on {place}: {outcome}")
