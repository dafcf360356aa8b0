"""Judging a whole run folder. What is on record is not judged again, so a suite that was stopped goes on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.common.errors import GaveUp
from harness.common.text import plural, printable, some
from harness.formats.kernelbench import place_of
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import EntryKey, Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.ranking.pending import settled
from harness.ranking.suite import NOT_JUDGED, Problem, Sample, Suite
from harness.service.service import Recorded, Service
from harness.submission.read import read_submission
from harness.submission.run_folder import read_run_folder

# For a run that ends in a `harness-error`, or is disturbed.
_ATTEMPTS = 3


def judge_suite(service: Service, folder: Path, options: Options, show: Callable[[Recorded], None]) -> Suite:
    """Judge the samples in a folder on the service's tasks, and `show` each run as it is recorded."""
    competition, name = service.competition, printable(folder.resolve().name)
    options = dataclasses.replace(options, with_original=True)
    files, others = read_run_folder(folder, [*competition.tasks.values()])
    if others:
        service.listener(f"Left out, since they are for other problems: {some([it.name for it in others])}")
    samples = {
        task: [file and read_submission(file, competition, task, name) for file in listed]
        for task, listed in files.items()
    }
    runs = _judge_all(service, [it for listed in samples.values() for it in listed if it], options, show)
    problems = [
        Problem(
            task,
            place_of(competition.tasks[task])[1],
            [Sample(runs.get(it.row)) if it else Sample(None, exists=False) for it in listed],
        )
        for task, listed in samples.items()
    ]
    suite = Suite(name, service.executor.model, service.executor.kind, options.baseline, problems)
    return suite.original if options.original else suite


def _judge_all(
    service: Service, submissions: Sequence[Submission], options: Options, show: Callable[[Recorded], None]
) -> Mapping[EntryKey, Run]:
    service.store.create()
    runs = {it.row: run for it in submissions if (run := _final_run(service, it, options))}
    if runs:
        service.listener(f"Judged already: {len(runs):,} of {plural(len(submissions), 'sample')}.")
    waiting = [it for it in submissions if it.row not in runs]
    for _ in range(_ATTEMPTS):
        again = set[EntryKey]()
        with suppress(GaveUp):  # those stay without a run
            for recorded in service.judge(waiting, options, in_order=False):
                show(recorded)
                run = runs[recorded.run.row] = recorded.run
                if _was_unlucky(recorded):
                    again.add(run.row)
        if not (waiting := [it for it in waiting if it.row in again]):
            break
    return runs


def _was_unlucky(recorded: Recorded) -> bool:
    run, placing, sample = recorded.run, recorded.placing, Sample(recorded.run)
    if sample.outcome == NOT_JUDGED:
        return not sample.blames_problem
    return bool(run.score_us and placing and placing.disturbed)


def _final_run(service: Service, submission: Submission, options: Options) -> Run | None:
    """The last run of this version that answers what is asked now, if one is on record."""
    index = service.store.index
    here = [run for run in index.summaries(submission.row) if run.device == service.executor.model]
    for summary in reversed(settled(here, service.rules(submission.task.name), options) if here else []):
        if summary.sha256 == submission.sha256:
            run = index.run_at(summary.offset)
            return run if _holds(run, submission.task, options) else None
    return None


def _holds(run: Run, task: Task, options: Options) -> bool:
    """Whether a verdict would be the same with this command's flags, and whatever was installed since."""
    if run.original_verdict is None:  # which only a suite's own runs always have
        return False
    if run.verdict is Verdict.TIMEOUT:
        return any(f"longer than {limit_s:g} s" in run.reason for limit_s in options.limits_s(task))
    if run.fell_back:
        return dataclasses.replace(run, min_own_share=options.min_own_share).fell_back
    if run.verdict is Verdict.PASSED and (run.own_share or 0) < (options.min_own_share or 0):
        return False
    if run.score_us or run.original_verdict is Verdict.PASSED:
        return bool(run.speedup or run.original_speedup) and run.baseline == options.baseline
    return run.verdict is not Verdict.UNSUPPORTED
