"""Going on with a batch that was stopped.

A file for each unfinished batch holds when its entries were submitted. The records say which of them were
judged, so the two cannot disagree.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.common import clock, files
from harness.common.locks import Lock
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.counting import is_current
from harness.service.service import Recorded, Service


def judge_batch(
    service: Service, command: object, submissions: Sequence[Submission], options: Options
) -> Iterator[Recorded]:
    """Judge a batch. If the same `command` was stopped before, its runs come first and are not repeated."""
    path = service.store.results / "batches" / f"{_digest([command, service.executor.model])}.json"
    lock = Lock(path.with_suffix(".lock"), "", lambda step: None)
    if not lock.try_acquire():  # the same command is running now, so it has not stopped
        yield from service.judge(submissions, options, in_order=False)
        return
    try:
        before, keys = (
            _read(path),
            [_digest([s.folder or None, s.path, s.row, s.sha256]) for s in submissions],
        )
        times = {key: before.get(key, s.submitted_at) for key, s in zip(keys, submissions, strict=True)}
        files.replace(path, json.dumps(times).encode())
        dated = [
            dataclasses.replace(s, submitted_at=times[k]) for k, s in zip(keys, submissions, strict=True)
        ]
        done = {at: run for at, s in enumerate(dated) if before and (run := _run_of(service, s))}
        if done:
            judged = f"{len(done):,} of {len(dated):,} are judged already"
            service.listener(f"Going on with a batch that was stopped: {judged}.")
        yield from (
            Recorded(run, Attachments("", "", []), service.boards.placing(run)) for run in done.values()
        )
        others = [s for at, s in enumerate(dated) if at not in done]
        yield from service.judge(others, options, in_order=False)
        path.unlink()
    finally:
        lock.release()


def _read(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError):
        return {key: at for key, at in json.loads(path.read_bytes()).items() if clock.read(at)}
    return {}


def _run_of(service: Service, submission: Submission) -> Run | None:
    """The run that gave this very submission a verdict, if there is one."""
    wanted = submission.sha256, clock.to_us(clock.read(submission.submitted_at)), service.executor.model
    for run in reversed(service.store.index.summaries(submission.row)):
        holds = run.verdict != Verdict.HARNESS_ERROR and is_current(
            run, service.competition.task_versions[run.task]
        )
        if holds and (run.sha256, run.submitted_us, run.device) == wanted:
            return service.store.index.run_at(run.offset)
    return None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
