"""Keeping a server's boards current, so that a request never waits for them to be worked out."""

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.common import clock
from harness.ranking.board import Board
from harness.ranking.boards import Boards
from harness.ranking.counting import Counting
from harness.ranking.marks import Mark, marks_on
from harness.ranking.points import Overall, overall
from harness.service.service import Service
from harness.service.uploads import served_device
from harness.store.recovery import restore_records

_LOOK_EVERY_S = 1.0
_CSV_EVERY_S = 30
# Large boards are worked out less often, so that this thread takes no more than this share of a core.
_BUSIEST_SHARE = 0.15
_LONGEST_REST_S = 5


@dataclass(frozen=True, eq=False)
class Standings:
    """Every board of a server at one moment."""

    boards: Mapping[str, Board] = dataclasses.field(default_factory=dict)  # by task
    countings: Mapping[str, Counting] = dataclasses.field(default_factory=dict)  # likewise
    overall: Sequence[Overall] = ()
    frozen_at: datetime | None = None
    marks: Mapping[str, Mapping[str, Mark]] = dataclasses.field(default_factory=dict)  # by task and author


class Publisher:
    """Follows the records and the rules, whoever changes them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._wanted = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._made_from: object = None
        self._csv_from: object = None
        self._csv_basis: object = None  # the rules, and which tasks had opened
        self._csv_at = time.monotonic()
        self.live = Standings()
        self.public = self.live
        self.as_of = ""  # all that was recorded before this time is in them

    def run(self, after_each: Callable[[], None]) -> None:
        """Keep the standings and leaderboard.csv current until stopped."""
        while not self._stopped.is_set():
            self._wanted.clear()
            started_s = time.thread_time()
            try:
                self.refresh()
                after_each()
                self._write_csv_if_due()
            except Exception as error:
                self._service.listener(f"The boards could not be brought up to date: {error}")
            spent_s = time.thread_time() - started_s
            self._stopped.wait(min(_LONGEST_REST_S, spent_s * (1 / _BUSIEST_SHARE - 1)))
            self._wanted.wait(_LOOK_EVERY_S)

    def wake(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def refresh(self) -> None:
        """Work the standings out again, if anything that they depend on has changed."""
        store = self._service.store
        with self._lock:
            now = clock.now()
            freeze = store.rules.freeze_at(clock.read(now))
            device = served_device(self._service.queue)
            made_from = store.stamp(), store.rules, device, freeze
            if device and made_from != self._made_from:
                restored = restore_records(store, self._service.queue)
                if restored:
                    self._service.listener(restored)
                live = self._standings(device, None)
                self.public = self._standings(device, freeze) if freeze else live
                self.live = live
                self._made_from = made_from
            self.as_of = now

    def _standings(self, device: tuple[str, str], freeze: datetime | None) -> Standings:
        competition = self._service.competition
        ranking = Boards(self._service.store, competition.task_versions, freeze)
        boards = {task: ranking.board((task, *device)) for task in competition.tasks}
        countings = {task: ranking.counting((task, *device)) for task in competition.tasks}
        late_ranking = Boards(self._service.store, competition.task_versions, freeze, with_late_period=True)
        marks = {}
        for task, board in boards.items():
            rules = ranking.rules.of_task(task)
            with_late = late_ranking.board((task, *device)) if rules.late_hours and board.late_runs else None
            marks[task] = marks_on(board, with_late, rules)
        points = {task: {author: mark.points for author, mark in own.items()} for task, own in marks.items()}
        return Standings(boards, countings, overall(points), freeze, marks)

    def _write_csv_if_due(self) -> None:
        """An opening or a change of the rules reaches the file at once, and new runs after a while."""
        store = self._service.store
        stamp = store.stamp()
        has_waited = stamp != self._csv_from and time.monotonic() - self._csv_at > _CSV_EVERY_S
        rules = store.rules
        now = clock.read(clock.now())
        basis = rules, [task for task in self._service.competition.tasks if rules.is_open(now, task)]
        if has_waited or self._csv_basis not in (None, basis):
            self._service.publish()
            self._csv_from = stamp
            self._csv_at = time.monotonic()
        self._csv_basis = basis
