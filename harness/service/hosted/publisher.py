"""Keeping a server's boards current, so that a request never waits for them to be worked out."""

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.common import clock
from harness.hosting.database import Database
from harness.hosting.people import People, Person
from harness.hosting.queue import FINALS, Queue
from harness.hosting.rules import Rules
from harness.ranking.best import BestBoard, BestBoards, Overall, overall
from harness.service.hosted.dispatcher import DEVICE_KIND, DEVICE_MODEL
from harness.service.service import Service

_LOOK_EVERY_S = 1.0
_CSV_EVERY_S = 30
# Large boards are worked out less often, so that this thread takes no more than this share of a core.
_BUSIEST_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Standings:
    """Every board at one moment."""

    boards: Mapping[str, BestBoard] = dataclasses.field(default_factory=dict)  # by task
    overall: Sequence[Overall] = ()
    frozen_at: datetime | None = None


class Publisher:
    """Follows the records, whoever adds to them, and the organiser's decisions."""

    def __init__(self, service: Service, database: Database) -> None:
        self._service, self._database = service, database
        self._wanted = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._made_from: object = None
        self._csv_from: object = None
        self.live = self.public = Standings()
        self.as_of = ""  # all that was recorded before this time is in them

    def run(self, after_each: Callable[[], None]) -> None:
        csv_at = time.monotonic()
        while not self._stopped.is_set():
            self._wanted.clear()
            started_s = time.thread_time()
            try:
                self.refresh()
                after_each()
                stamp = self._service.store.stamp()
                if stamp != self._csv_from and time.monotonic() - csv_at > _CSV_EVERY_S:
                    self._service.publish()
                    csv_at, self._csv_from = time.monotonic(), stamp
            except Exception as error:
                self._service.listener(f"The boards could not be brought up to date: {error}")
            self._stopped.wait(min(5, (time.thread_time() - started_s) * (1 / _BUSIEST_SHARE - 1)))
            self._wanted.wait(_LOOK_EVERY_S)

    def wake(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def refresh(self) -> None:
        """Work the standings out again, if anything that they depend on has changed."""
        with self._lock:
            now, rules, people = clock.now(), Rules.read(self._database), People(self._database).all()
            device = self._database.setting(DEVICE_MODEL), self._database.setting(DEVICE_KIND)
            freeze = rules.freeze if rules.is_frozen(clock.read(now)) else None
            made_from = self._service.store.stamp(), rules, people, device, freeze
            if made_from != self._made_from and all(device):
                live = self._standings(rules, people, device, None)
                self.public = self._standings(rules, people, device, freeze) if freeze else live
                self.live, self._made_from = live, made_from
            self.as_of = now

    def _standings(
        self, rules: Rules, people: Sequence[Person], device: tuple[str, str], freeze: datetime | None
    ) -> Standings:
        competition = self._service.competition
        terms = {
            name: dataclasses.replace(competition.task_versions[name], deadline=rules.deadline_of(task))
            for name, task in competition.tasks.items()
        }
        extensions = {person.author: person.extension for person in people if person.extension}
        unranked = {person.author for person in people if person.disqualified or person.is_organiser}
        finals = {entry.run_id for entry in Queue(self._database).where("lane = ?", FINALS)}
        ranking = BestBoards(self._service.store, terms, extensions, freeze, finals)
        boards = {task: ranking.board((task, *device), unranked) for task in terms}
        return Standings(boards, overall([best.board for best in boards.values()]), freeze)
