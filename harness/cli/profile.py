"""`kernelrank profile`"""

import dataclasses
from argparse import Namespace

from harness.cli.profiling import gpu_tool, keep, open_subject, outcome_json
from harness.cli.workspace import Workspace


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    with open_subject(workspace, arguments) as subject:
        from harness.profiling.profile import nsight, trace  # these import torch
        from harness.views.profiles import show_counters, show_failure, show_kernels

        shapes = subject.options.shapes(subject.submission.task, subject.device.kind).benchmarks
        if arguments.ncu:
            profile = nsight(subject, gpu_tool(subject, "ncu", "Nsight Compute"), shapes[0])
        else:
            profile = trace(subject, shapes)
    workspace.note_gaps(profile.ending.sandbox)
    file = keep(workspace, subject, ".ncu-rep" if arguments.ncu else ".trace.json", profile.file)

    if workspace.json:
        found = [*map(dataclasses.asdict, profile.shapes)]
        if arguments.ncu:
            found = [{"shape": shapes[0], "kernels": [*map(dataclasses.asdict, profile.counters)]}]
        workspace.emit(outcome_json(subject, profile.failure, file) | {"shapes": found})
    elif profile.failure:
        show_failure(workspace.console, subject, profile.failure)
    elif arguments.ncu:
        show_counters(workspace.console, subject, shapes[0], profile.counters, file)
    else:
        show_kernels(workspace.console, subject, profile.shapes, file)
    return profile.failure.verdict.exit_code if profile.failure else 0
