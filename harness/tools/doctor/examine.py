"""All of the doctor's checks, in order."""

from collections.abc import Iterator, Sequence

from harness.checking.task_functions import TaskFunctions
from harness.checking.validation import forget
from harness.common import clock
from harness.common.locks import Progress, device_lock
from harness.device.base import Device
from harness.judge.judge import DeviceJudge
from harness.model.cause import Cause
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.tools.doctor.check import Check
from harness.tools.doctor.machine import check_machine, check_sandbox
from harness.tools.doctor.tasks import check_values
from harness.tools.doctor.timer import check_ceilings, check_timer

_ENTRY = "from reference import ref_kernel as custom_kernel\n"


def examine(judge: DeviceJudge, tasks: Sequence[Task], progress: Progress) -> Iterator[Check]:
    """Check the machine, the timer and each task. The runs of the references are not recorded."""
    device = judge.device
    runs = []
    yield from check_machine(device)
    for task in tasks:
        forget(task)
        progress(f"judging the reference of {task.name}")
        source = task.baselines.get("eager", _ENTRY)
        entry = Submission("reference", "doctor", "reference.py", task, "doctor", source, "", clock.now())
        runs.append(judge.judge(entry, Options(mode="test", is_trusted=True))[0])
    in_force = [run.sandbox for run in runs if run.sandbox is not None]
    if in_force:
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
            elif not _had_no_reference_to_import(run, task, device):
                reason = f"{run.verdict.value}: {run.reason or run.full_range_reason}"
                yield Check(task.name, "reference", "fail", reason)
            yield from check_values(task, device)


def _had_no_reference_to_import(run: Run, task: Task, device: Device) -> bool:
    """Whether a run failed only because the task does without a reference, as one with a check may."""
    names_another_function = task.reference not in ("", "ref_kernel")
    if run.cause != Cause.BUILD or names_another_function:
        return False
    return not TaskFunctions(task, device).has_reference
