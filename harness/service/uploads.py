"""A server's jobs: taking uploads within the rules' limits, and finding those that must be judged again."""

import dataclasses
from collections.abc import Sequence
from datetime import timedelta
from http import HTTPStatus

from harness.common import clock
from harness.model import retry
from harness.model.refusal import Refusal
from harness.model.rules import Rules
from harness.model.submission import Submission, VersionKey
from harness.service.service import Service
from harness.store.queue import LOCAL, Job, Queue

_HOUR = timedelta(hours=1)
_DOUBLE_TAP = timedelta(seconds=10)
_MOST_ANSWER_BYTES = 1 << 30


def served_device(queue: Queue) -> tuple[str, str] | None:
    """The model and the kind of device that the server judges on. None until its first judge has started."""
    model = queue.database.setting("device_model")
    return (model, queue.database.setting("device_kind")) if model else None


def set_served_device(queue: Queue, model: str, kind: str) -> None:
    with queue.transaction():
        queue.database.set("device_model", model)
        queue.database.set("device_kind", kind)


def add_upload(
    queue: Queue,
    submission: Submission,
    mode: str,
    rules: Rules,
    problem_text: str | None = None,
    **columns: str,
) -> Job:
    """Queue an upload, unless one with its key, `item`, is there. Refuse it if its author is at a limit."""
    with queue.transaction():
        same = job_with_key(queue, submission.author, columns.get("item", ""))
        if same:
            return same
        require_room(queue, submission.author, rules)
        if submission.author not in rules.organisers:
            _require_within_hourly_limit(queue, submission, rules)
        if "method" not in columns:
            submission = _with_first_name(queue, submission)
        return queue.add(submission, mode, submission.author, problem_text, **columns)


def _with_first_name(queue: Queue, submission: Submission) -> Submission:
    """A version keeps its name, so that its runs are pooled and a wrong one counts against it."""
    earlier = uploads_of_source(queue, submission.author, submission.task.name, submission.sha256)
    if earlier and earlier[0].disqualified:
        raise Refusal(f"this version is disqualified: {earlier[0].disqualified}", HTTPStatus.FORBIDDEN)
    named = [job for job in earlier if job.state != "cancelled"]
    return dataclasses.replace(submission, name=named[0].name) if named and submission.source else submission


def just_sent(queue: Queue, submission: Submission, author: str, mode: str, at: str) -> Job | None:
    """The same upload, if it came a moment ago, as when a button is pressed twice."""
    for job in uploads_of_source(queue, author, submission.task.name, submission.sha256)[-1:]:
        is_recent = clock.read(at) - clock.read(job.submitted_at) < _DOUBLE_TAP
        if is_recent and job.mode == mode and job.state != "cancelled":
            return job
    return None


def job_with_key(queue: Queue, author: str, key: str) -> Job | None:
    found = queue.where("author = ? AND item = ? AND lane != ?", author, key, LOCAL) if key else []
    return found[0] if found else None


def forget_old_answers(queue: Queue) -> None:
    queue.forget_answers(clock.from_us(clock.to_us(clock.read(clock.now()) - _HOUR)), _MOST_ANSWER_BYTES)


def uploads_of_source(queue: Queue, author: str, task: str, sha256: str) -> list[Job]:
    """An author's uploads of one source for a task, from the oldest."""
    condition = "author = ? AND person != '' AND method = '' AND task = ? AND sha256 = ? ORDER BY id"
    return queue.where(condition, author, task, sha256)


def why_disqualified(queue: Queue, version: VersionKey) -> str:
    """The reason for which an organiser has disqualified a version. Empty if none has."""
    task, author, name, sha256 = version
    jobs = uploads_of_source(queue, author, task, sha256)
    return next((job.disqualified for job in jobs if job.name == name), "")


def tasks_with_uploads(queue: Queue) -> set[str]:
    """The names of the tasks that people have submitted to for a rank."""
    sql = """SELECT DISTINCT task FROM jobs
        WHERE person != '' AND mode = 'leaderboard' AND state != 'cancelled'"""
    return {task for (task,) in queue.database.query(sql)}


def unserved_jobs(service: Service) -> list[Job]:
    """The uploads that could take a rank, and lack a verdict for as long as their task is not served."""
    rules = service.store.rules
    return [
        job
        for job in ended_jobs(service.queue)
        if job.task not in service.competition.tasks
        if job.person and job.error and not rules.takes_no_rank(job.author)
    ]


def jobs_of_author(queue: Queue, author: str, task: str | None = None, most: int = -1) -> list[Job]:
    """An author's uploads, from the newest, and any further run that found one of them at fault."""
    is_theirs = (
        "author = ? AND lane != ? AND method = '' AND (person != '' OR verdict IN ('wrong', 'unfair'))"
    )
    return queue.where(
        f"{is_theirs} AND task = ifnull(?, task) ORDER BY id DESC LIMIT ?", author, LOCAL, task, most
    )


def ended_jobs(queue: Queue, task: str | None = None) -> list[Job]:
    """A server's jobs that were made to be ranked and have ended, but for those of disqualified versions."""
    condition = """state IN ('done', 'failed') AND lane != ? AND mode = 'leaderboard' AND disqualified = ''
        AND task = ifnull(?, task) ORDER BY id"""
    return queue.where(condition, LOCAL, task)


def unsettled_jobs(service: Service) -> list[Job]:
    """The ended jobs with no verdict that counts: they were unlucky, or their task or device changed."""
    device = served_device(service.queue)
    if device is None:
        return []
    boards = service.live_boards
    jobs = [job for job in ended_jobs(service.queue) if job.task in service.competition.tasks]
    runs = service.store.index.summaries_by_id([job.run_id for job in jobs])
    countings = {task: boards.counting((task, *device)) for task in {job.task for job in jobs}}
    unsettled = []
    for job in jobs:
        counting = countings[job.task]
        run = runs.get(job.run_id)
        is_settled = run is not None and run.device == device[0] and counting.is_settled(run)
        could_count = job.version not in counting.withdrawn and not boards.rules.takes_no_rank(job.author)
        if could_count and not is_settled:
            unsettled.append(job)
    return unsettled


def is_due(job: Job) -> bool:
    """Whether a job with no verdict has waited long enough to be tried again by itself."""
    if job.repeats >= len(retry.LATER_S) or job.finished_at is None:
        return False
    return clock.read(clock.now()) - clock.read(job.finished_at) >= timedelta(
        seconds=retry.LATER_S[job.repeats]
    )


def queue_again(queue: Queue, jobs: Sequence[Job]) -> None:
    """Have jobs that have ended judged again."""
    with queue.transaction():
        for job in jobs:
            queue.queue_again(job)


def require_room(queue: Queue, author: str, rules: Rules) -> None:
    sql = "SELECT count(*) FROM jobs WHERE state = 'waiting' AND batch = '' AND lane = ?"
    waiting = queue.database.value(sql, author)
    if waiting >= rules.most_waiting:
        problem = f"the limit of waiting entries is {rules.most_waiting}, and you have {waiting}"
        raise Refusal(f"{problem}; cancel one, or wait", HTTPStatus.TOO_MANY_REQUESTS, retry_after_s=1)


def _require_within_hourly_limit(queue: Queue, submission: Submission, rules: Rules) -> None:
    since = clock.from_us(clock.to_us(clock.read(submission.submitted_at) - _HOUR))
    sql = """SELECT submitted_at FROM jobs WHERE author = ? AND submitted_at > ? AND person != ''
        AND error = '' AND (was_started OR state != 'cancelled') ORDER BY 1 DESC LIMIT 1 OFFSET ?"""
    oldest = queue.database.value(sql, submission.author, since, rules.most_an_hour - 1)
    if oldest:
        again = clock.label(clock.read(oldest).replace(microsecond=0) + _HOUR + timedelta(seconds=1))
        problem = f"the limit is {rules.most_an_hour} an hour, and you have reached it"
        raise Refusal(f"{problem}; you can submit again at {again}", HTTPStatus.TOO_MANY_REQUESTS)
