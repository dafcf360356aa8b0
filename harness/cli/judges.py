"""What a batch is judged on: one device in this process, or a pool of them."""

import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from harness.cli.judging import hidden_from_entries, open_judge
from harness.cli.workspace import Workspace
from harness.errors import MachineError, UsageError
from harness.executors.executor import Pool, Work
from harness.launch.prebuild import stages
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.text import plural, some
from harness.views.progress import show_progress

if TYPE_CHECKING:
    from harness.judge.judge import Judge

Judged = Iterator[tuple[Run, Attachments]]


class Alone:
    def __init__(self, workspace: Workspace, judge: "Judge", jobs: int | None) -> None:
        self.model, self.kind = judge.device.model, judge.device.kind
        self._errors = workspace.errors
        self._judge = judge
        self._jobs = jobs

    def judge_all(self, submissions: Sequence[Submission], options: Options) -> Judged:
        numbers = itertools.count(1)
        for group, jobs, stretch in stages(submissions, self._jobs):
            if group:
                with show_progress(self._errors, f"building {len(group)} entries") as progress:
                    self._judge.prebuild(group, options, jobs, progress)
            for submission in stretch:
                subject = f"[{next(numbers)}/{len(submissions)}] " * (len(submissions) > 1) + submission.name
                with show_progress(self._errors, subject) as progress:
                    judged = self._judge.judge(submission, options, progress)
                yield judged


class Together:
    def __init__(self, workspace: Workspace, pool: Pool, jobs: int | None) -> None:
        self.model, self.kind = pool.model, pool.kind
        self._errors = workspace.errors
        self._pool = pool
        self._jobs = jobs

    def judge_all(self, submissions: Sequence[Submission], options: Options) -> Judged:
        for group, jobs, stretch in stages(submissions, self._jobs):
            if group:
                [
                    *self._run(
                        [Work(f"the builds of {len(group)} entries", "prebuild", (group, options, jobs))]
                    )
                ]
            yield from self._run(
                [Work(submission.path, "judge", (submission, options)) for submission in stretch]
            )
        if self._pool.given_up:
            raise MachineError(
                f"gave up {some(self._pool.given_up)}, having lost a judge to it again and again"
            )

    def _run(self, works: Sequence[Work]) -> Judged:
        """The spinner stops for each result, which the caller prints."""
        self._pool.submit(works)
        for left in range(len(works), 0, -1):
            with show_progress(self._errors, f"{left} left") as progress:
                progress(f"judging on {plural(self._pool.size, 'device')}")
                result = self._pool.next_result()
            if result is not None:
                yield result


Judges = Alone | Together


@contextmanager
def open_judges(workspace: Workspace, arguments: Namespace) -> Iterator[Judges]:
    if arguments.ray is None and arguments.device != "cuda:all":
        if arguments.model is not None:
            raise UsageError("--model chooses among the devices of --device cuda:all or of --ray")
        with open_judge(workspace, arguments.device) as judge:
            yield Alone(workspace, judge, arguments.jobs)
        return
    from harness.executors.cluster import ray_cluster
    from harness.executors.local import local_gpus

    with ExitStack() as cleanup:
        with show_progress(workspace.errors, "kernelrank") as progress:
            progress("waiting for devices")
            if arguments.ray is None:
                places, jobs = (
                    local_gpus(workspace.competition, hidden_from_entries(workspace)),
                    arguments.jobs,
                )
            else:  # there is no telling which node will get an entry, so none builds ahead
                cluster = ray_cluster(arguments.ray, arguments.device, workspace.competition)
                places, jobs = cleanup.enter_context(cluster), 1
            pool = cleanup.enter_context(closing(Pool(places, arguments.model, workspace.note)))
            pool.gather()
        yield Together(workspace, pool, jobs)
