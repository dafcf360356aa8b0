"""Making a server's results final: no upload lacks a verdict, and no rank rests on one lucky run."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator

from harness.common import clock
from harness.common.text import plural, some
from harness.model.submission import VersionKey
from harness.ranking.marks import lacks_baseline
from harness.service.batches import reclaim_uploads
from harness.service.publisher import Publisher
from harness.service.rejudge import in_turns, untimed_leaders
from harness.service.service import Service
from harness.service.uploads import forget_old_answers, is_due, queue_again, unserved_jobs, unsettled_jobs
from harness.store.queue import FINALS, LOCAL, Job
from harness.views.terminal import entry_name

LEADERS = 5
ROUNDS = 3
# The id of the last job from before Finalise was pressed. Until it is, there is no such setting.
_AFTER = "finals_after"
_SWEEP_EVERY_S = 10


class Finals:
    """Says what keeps the results from being final now, and works on it."""

    def __init__(self, service: Service, publisher: Publisher) -> None:
        self._service = service
        self._queue = service.queue
        self._publisher = publisher
        self._lock = threading.Lock()
        self._swept_at = time.monotonic()

    @property
    def were_begun(self) -> bool:
        return self._queue.database.setting(_AFTER) is not None

    @property
    def state(self) -> str:
        """The words that follow "Finalising is". They are empty until it has been asked for."""
        if not self.were_begun:
            return ""
        if self._pending():
            return "under way"
        doubts = [*self.doubts(), *self._open_deadlines()]
        return f"not complete: {'; '.join(doubts)}" if doubts else "finished"

    def begin(self) -> None:
        """Judge again what has no verdict, and from now on have every leader timed again."""
        with self._lock:
            unsettled = unsettled_jobs(self._service)
            with self._queue.transaction():
                if not (self.were_begun and self._pending()):
                    self._queue.database.set(
                        _AFTER, self._queue.database.value("SELECT ifnull(max(id), 0) FROM jobs")
                    )
                queue_again(self._queue, [job for job in unsettled if job.lane != FINALS])

    def go_on(self) -> None:
        """Queue the jobs whose time to be tried again has come, and the leaders once nothing else waits."""
        with self._lock:
            if time.monotonic() - self._swept_at >= _SWEEP_EVERY_S:
                self._swept_at = time.monotonic()
                reclaim_uploads(self._queue)
                forget_old_answers(self._queue)
                for job in filter(is_due, self._unsettled()):
                    self._queue.queue_again(job, repeats=job.repeats + 1)
            if self.were_begun and not self._pending():
                self._queue_leaders()

    def doubts(self) -> Iterator[str]:
        """What could still change the standings, even if nobody submits any more."""
        pending = self._pending()
        if pending:
            yield f"{plural(pending, 'run')} {'is' if pending == 1 else 'are'} waiting or being judged"
        unsettled = [job for job in self._unsettled() if job.lane != FINALS]
        if unsettled:
            names = some([f"{job.author}/{job.name} (entry {job.id})" for job in unsettled])
            yield f"no verdict counts for {names}, through no fault of theirs"
        unserved = sorted({job.task for job in unserved_jobs(self._service)})
        if unserved:
            yield f"uploads for {some(unserved)} have no verdict, and that task is not being served"
        for task, board in self._publisher.live.boards.items():
            if lacks_baseline(board, self._service.store.rules.of_task(task)):
                yield f"{task} gives points for a speed-up, and its entry `baseline` has no time to beat"
        if self.were_begun and not pending:
            yield from self._doubts_about_leaders()

    def _pending(self) -> int:
        sql = "SELECT count(*) FROM jobs WHERE state IN ('waiting', 'running') AND lane != ? AND mode = ?"
        return int(self._queue.database.value(sql, LOCAL, "leaderboard"))

    def _unsettled(self) -> list[Job]:
        """The jobs with no verdict that counts, but for those of an earlier press of Finalise."""
        after = self._queue.database.setting(_AFTER) or 0
        return [job for job in unsettled_jobs(self._service) if job.lane != FINALS or job.id > after]

    def _further_runs(self) -> dict[VersionKey, list[Job]]:
        found = defaultdict(list)
        after = self._queue.database.setting(_AFTER)
        for job in self._queue.where("id > ? AND lane = ?", after, FINALS):
            found[job.version].append(job)
        return found

    def _queue_leaders(self) -> None:
        """New times can change who leads, and with which version, so this may take several passes."""
        self._publisher.refresh()
        timed = self._further_runs()
        turns = []
        for board in self._publisher.live.boards.values():
            stored = map(self._service.stored, untimed_leaders(board, LEADERS, timed))
            turns += in_turns([*filter(None, stored)], ROUNDS)
        with self._queue.transaction():
            for submission in turns:
                self._queue.add(submission, "leaderboard", FINALS)

    def _doubts_about_leaders(self) -> Iterator[str]:
        self._publisher.refresh()
        further_runs = self._further_runs()
        unsettled = {job.id for job in self._unsettled()}
        for board in self._publisher.live.boards.values():
            for run in untimed_leaders(board, LEADERS, ()):
                jobs = further_runs.get(run.version, [])
                run_ids = [job.run_id for job in jobs if job.score_us and job.id not in unsettled]
                further = self._service.store.index.summaries_by_id(run_ids).values()
                timed = [summary for summary in further if not summary.disturbed]
                leader = f"{entry_name(run)} on {board.task}"
                if not jobs and self._service.stored(run) is None:
                    yield f"{leader} cannot be timed again, since its source is missing"
                elif len(timed) < ROUNDS:
                    yield f"{leader} has a true time from only {len(timed)} of its {ROUNDS} further runs"

    def _open_deadlines(self) -> Iterator[str]:
        rules = self._service.store.rules
        now = clock.read(clock.now())
        extended = {*rules.extensions, *(author for own in rules.tasks.values() for author in own.extensions)}
        for author in ["", *sorted(author for author in extended if not rules.takes_no_rank(author))]:
            tasks = self._service.competition.tasks.values()
            last = max(
                filter(None, (rules.closing_of(it.name, it.deadline, author) for it in tasks)), default=now
            )
            if last > now:
                yield f"{author or 'everyone'} may still submit, until {clock.label(last)}"
                if not author:
                    return
