"""Judging people's entries again once their task has changed, so that its board fills up by itself."""

from harness.common.text import plural
from harness.common.version import __version__
from harness.hosting.database import Database
from harness.hosting.queue import STALE, Queue
from harness.ranking.counting import is_current
from harness.service.service import Service

_CHECKED_FOR = "stale_checked_for"


def queue_stale_versions(service: Service, database: Database, model: str) -> None:
    """Queue each version whose runs on this model of device are all stale, with its time of submission."""
    queue, competition = Queue(database), service.competition
    if database.setting(_CHECKED_FOR) == (situation := repr((competition.task_versions, model, __version__))):
        return
    entries, stale = queue.where("mode = 'leaderboard' AND state != 'cancelled' ORDER BY id DESC"), []
    pending = {entry.version for entry in entries if entry.is_pending and entry.lane == STALE}
    for version, first in {entry.version: entry for entry in entries}.items():
        if version not in pending and (task := competition.tasks.get(first.task)):
            runs = service.store.index.summaries(version[:3])
            runs = [
                run for run in runs if (run.sha256, run.device, run.mode) == (first.sha256, model, first.mode)
            ]
            if runs and not any(is_current(run, competition.task_versions[task.name]) for run in runs):
                stale.append(queue.submission(first, task))
    with database.transaction():
        queue.add_reruns(stale, STALE)
        database.set(_CHECKED_FOR, situation)
    if stale:
        service.listener(f"A task has changed, so {plural(len(stale), 'version')} will be judged again.")
