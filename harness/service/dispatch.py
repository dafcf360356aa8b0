"""Taking jobs from the queue to the judges, and trying them again where model/retry.py says so."""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from harness.common.errors import JudgeLost, UsageError
from harness.executors.executor import Executor
from harness.executors.work import Work
from harness.formats.kernelbench.format import problem_from_text
from harness.model import retry
from harness.model.competition import Competition
from harness.model.events import Listener
from harness.model.job import Options
from harness.model.rules import Rules
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.model.tool_call import Tool, ToolCall
from harness.model.verdict import Failure
from harness.service.backend import Recorded
from harness.service.libraries import libraries_of
from harness.service.opening import as_shown_now
from harness.service.tool_requests import tool_arguments
from harness.store.queue import Job, Queue


class Judged(NamedTuple):
    """A job whose last try gave a run, which is yet to be recorded."""

    job: Job
    run: Run
    attachments: Attachments


class Answered(NamedTuple):
    """A job that leaves no record, with its result, or the refusal of what it asked."""

    job: Job
    result: Any


class GivenUp(NamedTuple):
    """A job whose last try gave no run. The queue has it as `failed`."""

    subject: str
    error: Exception


class Dispatcher:
    """Has the jobs that `take` gives judged. Every command and the server use one."""

    def __init__(
        self,
        competition: Competition,
        read_rules: Callable[[], Rules],
        queue: Queue,
        executor: Executor,
        listener: Listener,
        options: Options,
        take: Callable[[], Job | None],
        expected: Sequence[Submission] = (),
        in_order: bool = True,
        is_wanted: Callable[[Job], bool] = lambda job: True,
        peek: Callable[[int], Sequence[Job]] | None = None,
    ) -> None:
        """`expected` are the submissions of a batch. With none, there is no end to the jobs, and `peek`
        shows the next.

        A job is dropped, even while it is judged, once `is_wanted` denies it.
        """
        self._competition = competition
        self._read_rules = read_rules
        self._queue = queue
        self._executor = executor
        self._listener = listener
        self._options = options
        self._take_job = take
        self._is_wanted = is_wanted
        self._jobs: dict[int, Job] = {}  # those that were taken and have not ended, by id
        upcoming = peek and functools.partial(self._upcoming, peek)
        self._schedule = executor.schedule(self._take, expected, in_order, upcoming)

    @property
    def is_done(self) -> bool:
        return self._schedule.is_done

    @property
    def running(self) -> dict[str, Job]:
        """The jobs that are being judged, by the subject of their reports of progress."""
        return {work.subject: self._jobs[work.job_id] for work in self._schedule.running}

    def step(self) -> Judged | Answered | GivenUp | None:
        """Keep the judges busy for a moment. Returns the job that has had its last try, if one has."""
        unwanted = {job.id for job in self._jobs.values() if not self._is_wanted(job)}
        if unwanted:
            self._executor.end(self._schedule.drop(lambda work: work.job_id not in unwanted))
            self._jobs = {id: job for id, job in self._jobs.items() if id not in unwanted}
        ended = self._executor.step(self._schedule)
        if ended is None:
            return None
        work, outcome = ended
        job = self._jobs[work.job_id]
        is_refused = job.method and isinstance(outcome, UsageError | Failure)
        if is_refused or (work.tool and not isinstance(outcome, Exception)):
            return Answered(self._jobs.pop(job.id), outcome)
        if isinstance(outcome, Exception):
            problem = f"its judge was lost: {outcome}" if isinstance(outcome, JudgeLost) else str(outcome)
            may_pass_off = isinstance(outcome, JudgeLost)
        else:
            problem = retry.misfortune(outcome[0])
            may_pass_off = retry.may_pass_off(outcome[0])
        if may_pass_off and job.tries + 1 < retry.TRIES:
            self._try_again(job, work, problem)
            return None
        if not isinstance(outcome, Exception) and outcome[0].fell_back and self._was_rule_lowered(job, work):
            self._schedule.put_back(self._work_of(job))
            return None
        del self._jobs[job.id]
        if isinstance(outcome, Exception):
            self._queue.give_up(job, problem)
            return GivenUp(work.subject, outcome)
        run, attachments = self._as_recorded(job, work, *outcome)
        if job.method:
            return Answered(job, Recorded(run, attachments, None))
        return Judged(job, run, attachments)

    def _take(self) -> Work | None:
        while True:
            job = self._take_job()
            if job is None:
                return None
            if not self._is_wanted(job):
                continue
            try:
                work = self._work_of(job)
            except UsageError as error:
                self._queue.give_up(job, str(error))
                continue
            self._jobs[job.id] = job
            return work

    def _upcoming(self, peek: Callable[[int], Sequence[Job]], most: int) -> list[Work]:
        found = []
        for job in peek(most):
            with suppress(UsageError):  # which is told of when the job is taken
                found.append(self._work_of(job))
        return found

    def _work_of(self, job: Job) -> Work:
        rules = self._read_rules()
        if job.problem:
            task = problem_from_text(self._queue.source(job.problem) or "", self._competition.root)
        elif job.task in self._competition.tasks:
            task = as_shown_now(self._competition.tasks[job.task], self._competition, rules)
        else:
            raise UsageError(f"the task {job.task} is not being served")
        submission = self._queue.submission(job, task)
        request = json.loads(job.request)
        validate_again = self._options.validate_again or job.repeats > 0
        asked = {"mode": job.mode, "validate_again": validate_again} | request.get("options", {})
        options = dataclasses.replace(self._options, **asked)
        required = rules.least_share(job.task, job.author, self._executor.kind)
        if required > (options.min_own_share or 0):
            options = dataclasses.replace(options, min_own_share=required)
        if job.method in ("", "judge"):
            return Work(job.id, submission, options)
        call = ToolCall(cast(Tool, job.method), request.get("setting", ""))
        if call.nvidias_program:  # which an organiser has asked for, or allowed
            options = dataclasses.replace(options, require_sandbox=False)
        arguments = tool_arguments(call, submission, options, self._executor.kind)
        return Work(job.id, submission, options, (call.tool, arguments))

    def _was_rule_lowered(self, job: Job, work: Work) -> bool:
        """Whether a smaller share of own kernels is required now than when the work was taken."""
        return (self._work_of(job).options.min_own_share or 0) < (work.options.min_own_share or 0)

    def _try_again(self, job: Job, work: Work, problem: str) -> None:
        self._jobs[job.id] = dataclasses.replace(job, tries=job.tries + 1)
        self._queue.update(job.id, tries=job.tries + 1)
        self._schedule.put_back(work)
        gist = problem.partition("\n")[0]
        self._listener(f"Trying {work.subject} again, through no fault of its own ({gist}).")

    def _as_recorded(
        self, job: Job, work: Work, run: Run, attachments: Attachments
    ) -> tuple[Run, Attachments]:
        run = retry.after_last_try(run)
        run = dataclasses.replace(
            run,
            id=job.run_id,
            replaces_before="" if retry.needs_another_run(run) else job.replaces_before,
            libraries=libraries_of(work.submission),
            limits_s=work.options.limits_s(work.submission.task),
        )
        if run.has_disturbed_time and not run.score_us:
            attachments = dataclasses.replace(attachments, samples=[])
        return run, attachments
