"""Judging again what has no verdict that counts, and timing a board's leaders again in turns."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from harness.common.errors import UsageError
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission, VersionKey
from harness.ranking.board import Board
from harness.ranking.pending import on_time_versions, settled
from harness.service.backend import Recorded
from harness.service.batches import open_batch, reclaim_uploads
from harness.service.service import Service
from harness.service.uploads import served_device, unsettled_jobs
from harness.store.queue import LOCAL
from harness.views.terminal import entry_name

_Leader = TypeVar("_Leader")


def rerank(service: Service, task: str | None, top: int, rounds: int, options: Options) -> Iterator[Recorded]:
    """Judge again what has been left without a verdict, and then time each board's leaders in turns."""
    tasks = [service.competition.task(task).name] if task else [*service.competition.tasks]
    if not task:
        for other in sorted({board.task for board in service.live_boards.all()} - {*tasks}):
            service.listener(f"Left out {other}, which needs its own --task or --competition.")
    options = dataclasses.replace(options, validate_again=True)
    tried: set[VersionKey] = set()
    for recorded in _judge_uploads_again(service, tasks, options):
        tried.add(recorded.run.version)
        yield recorded
    # If a version fails now, the one before it gets its turn in the next pass.
    while True:
        unsettled = [*_unsettled_versions(service, tasks, tried)]
        if not unsettled:
            break
        tried.update(run.version for run in unsettled)
        yield from service.judge(_stored(service, unsettled), options)
    # New times can change who leads, and with which version, so this too may take several passes.
    timed: set[VersionKey] = set()
    while True:
        boards = [
            it for it in service.live_boards.all() if it.task in tasks and it.device == service.executor.model
        ]
        leaders = [untimed_leaders(board, top, timed) for board in boards]
        if not any(leaders):
            break
        timed.update(run.version for runs in leaders for run in runs)
        turns = [turn for runs in leaders for turn in in_turns(_stored(service, runs), rounds)]
        yield from service.judge(turns, options)
    if not (timed or tried):
        raise UsageError(f"no entry is ranked on {service.executor.model}; judge some with `kernelrank run`")


def untimed_leaders(board: Board, top: int, timed: Collection[VersionKey]) -> list[Run]:
    """The latest run of each version in a board's first ranks that is not among those `timed` again."""
    leaders = [row.latest for row in board.rows if row.rank <= top]
    return [run for run in leaders if run.version not in timed]


def in_turns(leaders: Sequence[_Leader], rounds: int) -> list[_Leader]:
    """The order in which to time leaders. Each round starts one further on, to spread any drift."""
    return [leaders[(turn + at) % len(leaders)] for turn in range(rounds) for at in range(len(leaders))]


def versions_without_jobs(service: Service, tasks: Sequence[str], only_unsettled: bool) -> list[Submission]:
    """The on-time versions that local commands put on a server's boards, which its queue does not have."""
    device = served_device(service.queue)
    if device is None:
        return []
    index = service.store.index
    sql = "SELECT DISTINCT task, author, name, sha256 FROM jobs WHERE lane != ? AND mode = 'leaderboard'"
    queued = set(service.queue.database.query(sql, LOCAL))
    found = []
    for task in tasks:
        counting = service.live_boards.counting((task, *device))
        # Most entries are passed over by the index alone, which on a large board saves seconds.
        sql = """SELECT DISTINCT task, author, submission FROM runs NOT INDEXED WHERE task = ? AND device = ?
            AND (? OR fingerprint IS NOT ? OR verdict = 'harness-error' OR disturbed OR under_floor)"""
        fingerprint = counting.task_version.fingerprints[device[1]]
        for entry in index.query(sql, task, device[0], not only_unsettled, fingerprint):
            runs = [it for it in index.summaries(entry) if (it.device, it.mode) == (device[0], "leaderboard")]
            has_verdict = {run.sha256 for run in settled(runs, counting, Options()) if only_unsettled}
            for run in on_time_versions(runs, counting):
                is_taken_care_of = run.sha256 in has_verdict or (*entry, run.sha256) in queued
                if not (is_taken_care_of or counting.is_withdrawn(run)):
                    found.append(index.run_at(run.offset))
    return _stored(service, found)


def _judge_uploads_again(service: Service, tasks: Sequence[str], options: Options) -> Iterator[Recorded]:
    """Take over a server's uploads that have no verdict that counts, if this is its model of device."""
    if not service.store.is_served or served_device(service.queue) != (
        service.executor.model,
        service.executor.kind,
    ):
        return
    queue = service.queue
    reclaim_uploads(queue)
    with open_batch(queue, None) as batch:
        with queue.transaction():
            for job in unsettled_jobs(service):
                if job.task in tasks:
                    queue.queue_again(job, batch.name)
        jobs = queue.where("state = 'waiting' AND batch = ?", batch.name)
        expected = [queue.submission(job, service.competition.tasks[job.task]) for job in jobs]
        yield from service.drain(batch, expected, options)


def _unsettled_versions(
    service: Service, tasks: Sequence[str], tried: Collection[VersionKey]
) -> Iterator[Run]:
    """For each entry, the newest on-time version that could be its row, and has no verdict that counts."""
    index = service.store.index
    entries = [entry for entry in index.entries() if entry[0] in tasks]
    countings = {task: service.counting(task) for task in {entry[0] for entry in entries}}
    queued = {
        job.version for job in service.queue.where("state IN ('waiting', 'running') AND lane != ?", LOCAL)
    }
    for entry in entries:
        counting = countings[entry[0]]
        runs = [
            it
            for it in index.summaries(entry)
            if (it.device, it.mode) == (service.executor.model, "leaderboard")
        ]
        has_verdict = {run.sha256 for run in settled(runs, counting, Options())}
        for run in on_time_versions(runs, counting):
            version = (*entry, run.sha256)
            is_taken_care_of = run.sha256 in has_verdict or version in tried or version in queued
            if not (is_taken_care_of or counting.is_withdrawn(run)):
                yield index.run_at(run.offset)
                break


def _stored(service: Service, runs: Iterable[Run]) -> list[Submission]:
    found = []
    for run in runs:
        submission = service.stored(run)
        if submission:
            found.append(submission)
        else:
            service.listener(f"Left out {entry_name(run)}: its stored source is missing or was changed.")
    return found
