"""Judging a whole run folder. What is on record is not judged again, so a suite that was stopped goes on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.common.errors import GaveUp
from harness.common.text import plural, printable, some
from harness.formats.kernelbench import place_of
from harness.formats.kernelbench.run_folder import read_run_folder
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import EntryKey, Submission
from harness.ranking.suite import Problem, Sample, Suite
from harness.service.backend import Recorded
from harness.service.pending import final_runs
from harness.service.service import Service
from harness.submission.read import read_submission


def judge_suite(service: Service, folder: Path, options: Options, show: Callable[[Recorded], None]) -> Suite:
    """Judge the samples in a folder on the service's tasks, and `show` each run as it is recorded."""
    competition = service.competition
    name = printable(folder.resolve().name)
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
    runs = final_runs(service, submissions, options)
    if runs:
        service.listener(f"Judged already: {len(runs):,} of {plural(len(submissions), 'sample')}.")
    waiting = [submission for submission in submissions if submission.row not in runs]
    with suppress(GaveUp):  # those stay without a run
        for recorded in service.judge(waiting, options, in_order=False):
            show(recorded)
            runs[recorded.run.row] = recorded.run
    return runs
