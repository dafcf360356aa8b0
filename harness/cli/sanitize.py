"""`kernelrank sanitize`"""

import dataclasses
from argparse import Namespace

from harness.cli.profiling import gpu_tool, keep, open_subject, outcome_json
from harness.cli.workspace import Workspace


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    with open_subject(workspace, arguments) as subject:
        from harness.profiling.sanitize import sanitize  # these import torch
        from harness.views.profiles import show_sanitized

        program = gpu_tool(subject, "compute-sanitizer", "it with the CUDA toolkit")
        own = subject.options.shapes(subject.submission.task, subject.device.kind)
        # The other tools follow every access, which takes minutes at a benchmark's size.
        shapes = [*own.tests, *own.benchmarks][: None if arguments.tool == "memcheck" else 2]
        found = sanitize(subject, program, arguments.tool, shapes)
    workspace.note_gaps(found.ending.sandbox)
    file = keep(workspace, subject, f".{arguments.tool}.log", found.log.encode() if found.count else b"")

    if workspace.json:
        findings = {"errors": found.count, "findings": [*map(dataclasses.asdict, found.findings)]}
        workspace.emit(outcome_json(subject, found.failure, file) | {"tool": arguments.tool} | findings)
    else:
        source = subject.submission.path if subject.submission.folder else arguments.entry  # a stored version
        show_sanitized(workspace.console, subject, source, arguments.tool, len(shapes), found, file)
    return found.failure.verdict.exit_code if found.failure else int(found.count > 0)
