"""`kernelrank profile`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.service.tools import keep_report, profile
from harness.views.profiles import outcome_json, show_counters, show_failure, show_kernels


def execute(workspace: Workspace, arguments: Namespace) -> int:
    entry = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    service, options = workspace.service, workspace.options("benchmark")
    workspace.store.create()
    found, device = profile(service, entry, options, arguments.ncu), service.executor
    file = keep_report(service, entry, ".ncu-rep" if arguments.ncu else ".trace.json", found.file)
    file, shape = file and short(file), options.shapes(entry.task, device.kind).benchmarks[0]

    if workspace.json:
        shapes = [*map(dataclasses.asdict, found.shapes)]
        if arguments.ncu:
            shapes = [{"shape": shape, "kernels": [*map(dataclasses.asdict, found.counters)]}]
        workspace.emit(outcome_json(entry, device.model, found.failure, file) | {"shapes": shapes})
    elif found.failure:
        show_failure(workspace.console, entry, device.model, found.failure)
    elif arguments.ncu:
        show_counters(workspace.console, entry, device.model, shape, found.counters, file)
    else:
        show_kernels(workspace.console, entry, device.model, device.kind, found.shapes, file)
    return found.failure.verdict.exit_code if found.failure else 0
