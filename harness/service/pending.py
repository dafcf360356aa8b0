"""Which submissions have a run on record that answers what is asked now, and so need no other."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from harness.compat.dsl import can_interpret
from harness.model.device_kind import kind_named
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import EntryKey, Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.ranking.counting import Counting
from harness.ranking.pending import settled
from harness.service.libraries import libraries_of
from harness.service.service import Service
from harness.store.summary import Summary


def new_or_changed(service: Service, submissions: Sequence[Submission], options: Options) -> list[Submission]:
    """Those that are not their entries' latest versions on this device, with a verdict."""
    if not kind_named(service.executor.kind).is_gpu:
        for_gpu = [submission.name for submission in submissions if _needs_gpu(submission)]
        if for_gpu:
            service.listener(f"Left out, since they ask for a GPU: {', '.join(for_gpu)}")
        submissions = [submission for submission in submissions if not _needs_gpu(submission)]
    runs = _SettledRuns(service, options)
    files = Counter(submission.row for submission in submissions)
    new = []
    for submission in submissions:
        # Going back to an older version is a change too, unless several files take turns at one row.
        latest = runs.of_entry(submission.row)[-files[submission.row] :]
        if not _of_version(latest, submission):
            new.append(submission)
    if not new:
        service.listener(
            f"Nothing is new or changed for {service.executor.model}. Name an entry to judge it again."
        )
    return new


def _needs_gpu(submission: Submission) -> bool:
    return submission.wants_gpu and not can_interpret(submission.code)


def final_runs(service: Service, submissions: Sequence[Submission], options: Options) -> dict[EntryKey, Run]:
    """For a suite: the last run of each submission's version, where it holds for these options too."""
    runs = _SettledRuns(service, options)
    found = {}
    for submission in submissions:
        summary = _of_version(runs.of_entry(submission.row), submission)
        run = summary and service.store.index.run_at(summary.offset)
        if run and _holds(run, submission.task, options):
            found[submission.row] = run
    return found


class _SettledRuns:
    """Finds the runs on this device whose verdicts need no further run."""

    def __init__(self, service: Service, options: Options) -> None:
        self._service = service
        self._options = options
        self._boards = service.live_boards
        self._countings: dict[str, Counting] = {}

    def of_entry(self, entry: EntryKey) -> list[Summary]:
        executor = self._service.executor
        runs = [run for run in self._service.store.index.summaries(entry) if run.device == executor.model]
        if not runs:
            return []
        task = entry[0]
        if task not in self._countings:
            self._countings[task] = self._boards.counting((task, executor.model, executor.kind))
        return settled(runs, self._countings[task], self._options)


def _of_version(runs: Sequence[Summary], submission: Submission) -> Summary | None:
    """The last of these runs that is of a submission's source, unless its packages have changed."""
    own = [run for run in runs if run.sha256 == submission.sha256]
    return own[-1] if own and own[-1].libraries == libraries_of(submission) else None


def _holds(run: Run, task: Task, options: Options) -> bool:
    """Whether a verdict would be the same with this command's flags, and whatever was installed since."""
    if run.original_verdict is None:  # which only a suite's own runs always have
        return False
    if run.verdict is Verdict.TIMEOUT:
        return run.limits_s == options.limits_s(task)
    if run.fell_back:
        return dataclasses.replace(run, min_own_share=options.min_own_share).fell_back
    if run.verdict is Verdict.PASSED and (run.own_share or 0) < (options.min_own_share or 0):
        return False
    if run.score_us or run.original_verdict is Verdict.PASSED:
        return bool(run.speedup or run.original_speedup) and run.baseline == options.baseline
    return run.verdict is not Verdict.UNSUPPORTED
