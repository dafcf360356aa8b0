"""`kernelrank profile`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.service.tools import keep_report, profile
from harness.views.profiles import outcome_json, show_counters, show_failure, show_kernels


def execute(workspace: Workspace, arguments: Namespace) -> int:
    submission = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    service = workspace.service
    options = workspace.options("benchmark")
    workspace.store.create()
    found = profile(service, submission, options, arguments.ncu)
    executor = service.executor
    suffix = ".ncu-rep" if arguments.ncu else ".trace.json"
    report = keep_report(service, submission, suffix, found.file)
    file = short(report) if report else None
    shape = options.shapes(submission.task, executor.kind).benchmarks[0]

    if workspace.json:
        if arguments.ncu:
            kernels = [dataclasses.asdict(counters) for counters in found.counters]
            shapes = [{"shape": shape, "kernels": kernels}]
        else:
            shapes = [dataclasses.asdict(shape_profile) for shape_profile in found.shapes]
        workspace.emit(outcome_json(submission, executor.model, found.failure, file) | {"shapes": shapes})
    elif found.failure:
        show_failure(workspace.console, submission, executor.model, found.failure)
    elif arguments.ncu:
        show_counters(workspace.console, submission, executor.model, shape, found.counters, file)
    else:
        show_kernels(workspace.console, submission, executor.model, executor.kind, found.shapes, file)
    return found.failure.verdict.exit_code if found.failure else 0
