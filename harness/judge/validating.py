"""Validating a run's task: in the run itself, or ahead of it while its entry is being built."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from harness.checking.buffer_sizes import BufferSizes
from harness.checking.cases import Cases
from harness.checking.draws import Values
from harness.checking.task_functions import TaskFunctions
from harness.checking.validation import is_validated, validate, weak_task_warnings
from harness.common.locks import Progress
from harness.device.base import Device
from harness.judge.attempt import Attempt
from harness.model.job import Options
from harness.model.task import Task


def validate_for_run(attempt: Attempt, cases: Cases) -> list[BufferSizes]:
    """Validate the task at each benchmark shape, unless the user chose it, and return their buffer sizes.

    `cases` gets the strong check of each shape that has one.
    """
    shapes = attempt.shapes.benchmarks
    task = attempt.submission.task
    if not _needs_validation(task, attempt.options):
        return [BufferSizes.for_benchmark(cases, shape) for shape in shapes]
    outcomes = validate(cases.functions, shapes, attempt.progress)
    attempt.findings.warnings = weak_task_warnings(task, outcomes)
    for outcome in outcomes:
        cases.writes |= outcome.writes
        if outcome.check and not attempt.options.original:
            cases.use(outcome.shape, outcome.check)
            if outcome.check.timed_values is not Values.OWN:
                attempt.findings.timed_values = outcome.check.timed_values.value
    return [outcome.buffer_sizes for outcome in outcomes]


def validate_ahead(
    task: Task,
    options: Options,
    device: Device,
    holding_device: Callable[[], AbstractContextManager[object]],
    progress: Progress,
) -> None:
    """Put in the cache what `validate_for_run` will need. The run meets any failure again, and reports it."""
    if not _needs_validation(task, options):
        return
    with suppress(Exception):
        shapes = options.shapes(task, device.kind).benchmarks
        if task.prepare:
            functions = TaskFunctions(task, device, options.run_limit_s)
            if all(is_validated(functions, shape) for shape in shapes):
                return
            functions.prepare()
        with holding_device(), suppress(Exception):  # here too, so that no traceback holds tensors by then
            validate(TaskFunctions(task, device, options.run_limit_s), shapes, progress)


def _needs_validation(task: Task, options: Options) -> bool:
    return options.shape is None or task.strong_check
