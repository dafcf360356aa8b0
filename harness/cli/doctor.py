"""`kernelrank doctor`"""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator, Sequence

from harness import clock
from harness.cli.judging import open_judge
from harness.cli.workspace import Workspace
from harness.doctor.check import Check
from harness.doctor.machine import check_machine, check_sandbox
from harness.doctor.tasks import check_values
from harness.doctor.timer import check_ceilings, check_timer
from harness.judge.judge import Judge
from harness.locks import Progress, device_lock
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.views.checks import show_checks
from harness.views.progress import show_progress

_REFERENCE_ENTRY = "from reference import ref_kernel as custom_kernel\n"


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    competition = workspace.competition
    tasks = list(competition.tasks.values()) if arguments.task is None else [competition.task(arguments.task)]
    with (
        open_judge(workspace, arguments.device) as judge,
        show_progress(workspace.errors, "doctor") as progress,
    ):
        checks = list(_examine(judge, tasks, progress))
    if workspace.json:
        for check in checks:
            workspace.emit(dataclasses.asdict(check))
    else:
        show_checks(workspace.console, checks)
    return int(any(check.status == "fail" for check in checks))


def _examine(judge: Judge, tasks: Sequence[Task], progress: Progress) -> Iterator[Check]:
    """The references' runs are not recorded."""
    device, runs = judge.device, []
    yield from check_machine(device)
    for task in tasks:
        progress(f"judging the reference of {task.name}")
        entry = Submission(
            "reference", "doctor", "reference.py", task, "doctor", _REFERENCE_ENTRY, "", clock.now()
        )
        runs.append(judge.judge(entry, Options(mode="test"))[0])
    if in_force := [run.sandbox for run in runs if run.sandbox is not None]:
        yield from check_sandbox(in_force[0])

    with device_lock(device.unit, progress):
        progress("measuring the timer")
        ceilings = judge.ceilings(device.start())  # first: launches stay slower once CUPTI has attached
        yield from check_timer(device)
        yield from check_ceilings(ceilings)
        for task, run in zip(tasks, runs, strict=True):
            progress(f"validating {task.name}")
            if run.verdict is Verdict.PASSED and run.full_range is not False:
                yield Check(task.name, "reference", "ok", "passes as an entry")
            elif not (task.foreign and "cannot import name 'ref_kernel'" in run.reason):
                yield Check(
                    task.name,
                    "reference",
                    "fail",
                    f"{run.verdict.value}: {run.reason or run.full_range_reason}",
                )
            yield from check_values(task, device)
