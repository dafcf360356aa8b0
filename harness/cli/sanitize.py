"""`kernelrank sanitize`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.service.tools import keep_report, sanitize
from harness.views.profiles import outcome_json, show_failure, show_sanitized


def execute(workspace: Workspace, arguments: Namespace) -> int:
    entry, tool = only(candidates(workspace, arguments.entry, arguments), arguments.entry), arguments.tool
    workspace.store.create()
    found = sanitize(workspace.service, entry, workspace.options("benchmark"), tool)
    file = keep_report(workspace.service, entry, f".{tool}.log", found.log.encode() if found.count else b"")
    file, model = file and short(file), workspace.service.executor.model

    if workspace.json:
        findings = {
            "tool": tool,
            "errors": found.count,
            "findings": [*map(dataclasses.asdict, found.findings)],
        }
        workspace.emit(outcome_json(entry, model, found.failure, file) | findings)
    elif found.failure and not found.count:
        show_failure(workspace.console, entry, model, found.failure)
    else:  # a stored version has no file, so its lines go by the name that was typed
        show_sanitized(
            workspace.console, entry.name, entry.path if entry.folder else arguments.entry, tool, found, file
        )
    return found.failure.verdict.exit_code if found.failure else int(found.count > 0)
