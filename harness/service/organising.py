"""An organiser's decisions on a served competition."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.refusal import Refusal
from harness.model.rules import Rules
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.service import uploads
from harness.service.rejudge import versions_without_jobs
from harness.service.service import Service
from harness.store.queue import AGAIN, Job
from harness.store.withdrawal import Withdrawal

_Value = TypeVar("_Value")


class Organising:
    """Changes the rules and the queue. `wake` is called when there is new work for the judges."""

    def __init__(self, service: Service, wake: Callable[[], None]) -> None:
        self._service = service
        self._queue = service.queue
        self._rules_file = service.store.rules_file
        self._wake = wake

    def change_rules(self, changes: Mapping[str, Any]) -> None:
        """Change these fields of the rules, and no others."""

        def edit(rules: Rules) -> Rules:
            rules = dataclasses.replace(rules, **changes)
            self._require_sound_schedule(rules)
            return rules

        self._rules_file.change(edit)

    def change_task_rules(self, task: str, changes: Mapping[str, Any]) -> None:
        """Change these fields of one task's rules, and no others."""
        device = uploads.served_device(self._queue)
        if changes.get("min_own_share") and device and not kind_named(device[1]).is_gpu:
            raise Refusal("only a GPU can tell whose kernels ran, and this server judges on a CPU")
        old = self._rules_file.read().of_task(task)

        def edit(rules: Rules) -> Rules:
            rules = _with_task(rules, task, **changes)
            self._require_sound_schedule(rules)
            own = rules.of_task(task)
            if own.late_hours and not rules.deadline_of(task, self._service.competition.tasks[task].deadline):
                raise Refusal(f"{task} has no deadline, so it can have no late period")
            return rules

        self._rules_file.change(edit)
        if "min_own_share" in changes:
            is_lowered = changes["min_own_share"] < old.min_own_share
            refused = [job for job in uploads.ended_jobs(self._queue, task) if job.verdict == Verdict.UNFAIR]
            unsettled = [job for job in uploads.unsettled_jobs(self._service) if job.task == task]
            uploads.queue_again(self._queue, refused if is_lowered else unsettled)
            self._wake()

    def extend(self, author: str, until: datetime | None, task: str = "") -> None:
        """Give an author a later deadline for a task, or for all of them. With None, take it back."""
        tasks = [it for it in self._service.competition.tasks.values() if task in ("", it.name)]

        def edit(rules: Rules) -> Rules:
            deadlines = [rules.deadline_of(it.name, it.deadline) for it in tasks]
            if until and not any(deadline and deadline < until for deadline in deadlines):
                raise Refusal("no task has a deadline before that time, so there is nothing to extend")
            if task:
                return _with_task(
                    rules, task, extensions=_with(rules.of_task(task).extensions, author, until)
                )
            if until is None:
                return rules.without_extensions(author)
            return dataclasses.replace(rules, extensions=_with(rules.extensions, author, until))

        self._rules_file.change(edit)

    def disqualify_author(self, author: str, reason: str) -> None:
        """Take an author off every board. An empty reason puts them back."""
        self._rules_file.change(
            lambda rules: dataclasses.replace(rules, disqualified=_with(rules.disqualified, author, reason))
        )

    def disqualify_version(self, job: Job, reason: str) -> None:
        """Take the version of a job off every board. An empty reason puts it back."""
        self._service.store.withdraw([Withdrawal(*job.version, bool(reason), clock.now())])
        with self._queue.transaction():
            for upload in uploads.uploads_of_source(self._queue, job.author, job.task, job.sha256):
                self._queue.update(upload.id, disqualified=reason)

    def judge_again(self, job: Job) -> None:
        """Have a job's version judged again, with its times of submission. The new runs replace the old."""
        if job.state not in ("done", "failed"):
            raise Refusal(f"only an entry that has ended can be judged again; this is {job.state}")
        jobs = [job]
        if job.mode == "leaderboard":
            jobs += [
                other for other in uploads.ended_jobs(self._queue, job.task) if other.version == job.version
            ]
        self._replace(jobs, [])

    def judge_task_again(self, task: str) -> None:
        """Do that for every version of a task that was made to be ranked."""
        local = versions_without_jobs(self._service, [task], only_unsettled=False)
        self._replace(uploads.ended_jobs(self._queue, task), local)

    def _require_sound_schedule(self, rules: Rules) -> None:
        for task in self._service.competition.tasks:
            opens = rules.opening_of(task)
            deadline = rules.deadline_of(task, None)
            if opens and deadline and deadline <= opens:
                raise Refusal(f"the deadline of {task} must be after the opening")

    def _replace(self, jobs: Sequence[Job], local: Sequence[Submission]) -> None:
        now = clock.now()
        with self._queue.transaction():
            for job in jobs:
                self._queue.queue_again(job)
                self._queue.update(job.id, replaces_before=now)
            for submission in local:
                self._queue.add(submission, "leaderboard", AGAIN, replaces_before=now)
        self._wake()


def _with_task(rules: Rules, task: str, **changes: Any) -> Rules:
    return dataclasses.replace(
        rules, tasks={**rules.tasks, task: dataclasses.replace(rules.of_task(task), **changes)}
    )


def _with(mapping: Mapping[str, _Value], key: str, value: _Value | None) -> dict[str, _Value]:
    """A copy of a mapping with this value under a key, or without that key if the value is empty."""
    others = {other: kept for other, kept in mapping.items() if other != key}
    return others | {key: value} if value else others
