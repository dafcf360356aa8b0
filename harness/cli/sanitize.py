"""`kernelrank sanitize`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.service.tools import keep_report, sanitize
from harness.views.profiles import outcome_json, show_failure, show_sanitized


def execute(workspace: Workspace, arguments: Namespace) -> int:
    submission = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    tool = arguments.tool
    workspace.prepare_results()
    found = sanitize(workspace.backend, submission, workspace.options("benchmark"), tool)
    log = found.log.encode() if found.count else b""
    report = keep_report(workspace.backend, submission, f".{tool}.log", log)
    file = short(report) if report else None
    model = workspace.backend.model

    if workspace.json:
        findings = {
            "tool": tool,
            "errors": found.count,
            "findings": [dataclasses.asdict(finding) for finding in found.findings],
        }
        workspace.emit(outcome_json(submission, model, found.failure, file) | findings)
    elif found.failure and not found.count:
        show_failure(workspace.console, submission, model, found.failure)
    else:
        # A stored version has no file, so its lines go by the name that was typed.
        source = submission.path if submission.folder else arguments.entry
        show_sanitized(workspace.console, submission.name, source, tool, found, file)
    if found.failure:
        return found.failure.verdict.exit_code
    return 1 if found.count else 0
