"""`kernelrank profile`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.service.tools import keep_report, profile
from harness.views.profiles import outcome_json, show_counters, show_failure, show_kernels


def execute(workspace: Workspace, arguments: Namespace) -> int:
    submission = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    backend = workspace.backend
    options = workspace.options("benchmark")
    workspace.prepare_results()
    found = profile(backend, submission, options, arguments.ncu)
    suffix = ".ncu-rep" if arguments.ncu else ".trace.json"
    report = keep_report(backend, submission, suffix, found.file)
    file = short(report) if report else None
    shape = options.shapes(submission.task, backend.kind).benchmarks[0]

    if workspace.json:
        if arguments.ncu:
            kernels = [dataclasses.asdict(counters) for counters in found.counters]
            shapes = [{"shape": shape, "kernels": kernels}]
        else:
            shapes = [dataclasses.asdict(shape_profile) for shape_profile in found.shapes]
        workspace.emit(outcome_json(submission, backend.model, found.failure, file) | {"shapes": shapes})
    elif found.failure:
        show_failure(workspace.console, submission, backend.model, found.failure)
    elif arguments.ncu:
        show_counters(workspace.console, submission, backend.model, shape, found.counters, file)
    else:
        show_kernels(workspace.console, submission, backend.model, backend.kind, found.shapes, file)
    return found.failure.verdict.exit_code if found.failure else 0
