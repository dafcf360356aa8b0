"""Finalising: timing each board's leaders again, in turns, so that no rank rests on one lucky run."""

from harness.hosting.database import Database
from harness.hosting.queue import FINALS, Queue
from harness.service.hosted.publisher import Publisher
from harness.service.rejudge import in_turns
from harness.service.service import Service

LEADERS, ROUNDS = 5, 3
_STATE, _AFTER = "finals", "finals_after"
UNDER_WAY, FINISHED = "under way", "finished"


class Finals:
    """Its state is in the database, so it goes on after a restart."""

    def __init__(self, service: Service, database: Database, publisher: Publisher) -> None:
        self._service, self._database, self._publisher = service, database, publisher
        self._queue = Queue(database)

    @property
    def state(self) -> str:
        return self._database.setting(_STATE) or ""

    def begin(self) -> None:
        with self._database.transaction():
            if self.state != UNDER_WAY:
                self._database.set(_STATE, UNDER_WAY)
                self._database.set(
                    _AFTER, self._database.query("SELECT ifnull(max(id), 0) FROM entries")[0][0]
                )

    def go_on(self) -> None:
        """Once the queue is empty, add the leaders that have not been timed again.

        New times can change who leads, and with which version, so this may take several passes.
        """
        if self.state != UNDER_WAY or self._queue.count("waiting", "running"):
            return
        self._publisher.refresh()
        entries = self._queue.where("lane = ? AND id > ?", FINALS, self._database.setting(_AFTER))
        timed, turns = {entry.version for entry in entries}, []
        for best in self._publisher.live.boards.values():
            runs = [row.latest for row in best.board.rows if row.rank <= LEADERS]
            stored = (self._service.stored(run) for run in runs if run.version not in timed)
            turns += in_turns([*filter(None, stored)], ROUNDS)
        untimed = sum(not entry.score_us for entry in entries)
        with self._database.transaction():
            self._queue.add_reruns(turns, FINALS)
            if not turns:
                doubt = f", but {untimed} of its {len(entries)} runs gave no time; see them below"
                self._database.set(_STATE, FINISHED + (doubt if untimed else ""))
