"""Seats, each a judge with a device to itself, that take work from one queue.

Only the caller records a run, and it gets each result once. So work that is lost can simply be done again.
"""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from harness.errors import MachineError, UsageError
from harness.text import some

# For a piece of work that keeps taking its seat with it, and for a place that will not start.
_ATTEMPTS = 3
_POLL_S = 1.0
# How long the first seat waits for the others, to see whether they are all of one model.
_GATHERING_S = 15


class Seat(Protocol):
    model: str
    kind: str

    def answers(self) -> bool: ...

    def call(self, method: str, *arguments: Any) -> Any:
        """A method of its judge. Raises MachineError if the seat is lost."""

    def close(self) -> None: ...


# The places that there are now, by name, each with what opens a seat there.
Places = Callable[[], Mapping[str, Callable[[], Seat]]]


@dataclass
class Work:
    subject: str
    method: str
    arguments: Sequence[Any]
    losses: int = 0


class Pool:
    def __init__(self, places: Places, wanted: str | None, note: Callable[[str], None]) -> None:
        """`wanted` is part of a model's name."""
        self._places = places
        self._wanted = (wanted or "").lower()
        self._note = note
        self._waiting: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[tuple[Work, Any]] = queue.SimpleQueue()
        self._threads: dict[str, threading.Thread] = {}
        self._seats: dict[str, Seat] = {}
        self._failures: Counter[str] = Counter()
        self._last_error: Exception = MachineError("there is no device to judge on")
        self._chosen = threading.Event()
        self._closed = False
        self.model = self.kind = ""
        self.given_up: list[str] = []

    def gather(self) -> None:
        """Wait for seats, and settle which model of device the work is for."""
        deadline = None
        while True:
            self._staff()
            seats = [*self._seats.values()]
            fitting = {seat.model: seat.kind for seat in seats if self._wanted in seat.model.lower()}
            deadline = deadline or (time.monotonic() + _GATHERING_S if fitting else None)
            opening = any(t.is_alive() and place not in self._seats for place, t in self._threads.items())
            if (not opening and len(seats) == len(self._seats)) or (deadline and time.monotonic() > deadline):
                break
            time.sleep(_POLL_S / 10)
        if not seats:
            raise self._last_error
        if len(fitting) != 1:
            models = some(sorted(fitting or {seat.model for seat in seats}))
            raise UsageError(
                f"a batch is for one model of device, and here are {models}; choose with --model"
            )
        [(self.model, self.kind)] = fitting.items()
        self._chosen.set()

    @property
    def size(self) -> int:
        return sum(thread.is_alive() for thread in self._threads.values())

    def submit(self, works: Sequence[Work]) -> None:
        for work in works:
            self._waiting.put(work)

    def next_result(self) -> Any:
        """Of whichever work ends next. None if that was given up."""
        while True:
            work, result = self._next()
            if not isinstance(result, Exception):
                return result
            if not isinstance(result, MachineError):
                raise result
            work.losses += 1
            again = work.losses < _ATTEMPTS
            self._note(f"Lost {work.subject} ({result}); {'doing it again' if again else 'giving it up'}.")
            if not again:
                self.given_up.append(work.subject)
                return None
            self._waiting.put(work)

    def close(self) -> None:
        self._closed = True
        self._chosen.set()
        for _ in self._threads:
            self._waiting.put(None)
        for seat in [*self._seats.values()]:
            seat.close()

    def _next(self) -> tuple[Work, Any]:
        while True:
            try:
                return self._done.get(timeout=_POLL_S)
            except queue.Empty:
                self._staff()
                if not self.size and self._done.empty():
                    raise MachineError(f"no device is left ({self._last_error})") from None

    def _staff(self) -> None:
        for place, open_seat in self._places().items():
            vacant = place not in self._threads or not self._threads[place].is_alive()
            if vacant and self._failures[place] < _ATTEMPTS:
                self._seats.pop(place, None)
                self._threads[place] = threading.Thread(
                    target=self._sit, args=(place, open_seat), daemon=True
                )
                self._threads[place].start()

    def _sit(self, place: str, open_seat: Callable[[], Seat]) -> None:
        try:
            seat = self._seats[place] = open_seat()
        except Exception as error:
            self._failures[place] += _ATTEMPTS if isinstance(error, UsageError) else 1
            self._last_error = error
            if not self._closed:
                self._note(f"No judge on {place}: {error}")
            return
        try:
            self._chosen.wait()
            if seat.model == self.model:
                self._serve(seat)
            else:
                self._failures[place] = _ATTEMPTS
        finally:
            seat.close()

    def _serve(self, seat: Seat) -> None:
        while not self._closed and (work := self._waiting.get()):
            if not seat.answers():  # it was lost while idle, which is no mark against the work
                self._waiting.put(work)
                return
            try:
                self._done.put((work, seat.call(work.method, *work.arguments)))
            except Exception as error:
                self._last_error = error
                self._done.put((work, error))
                return
