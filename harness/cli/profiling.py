"""What `profile` and `sanitize` share."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import clock
from harness.cli.judging import judging_options, open_launcher
from harness.cli.lookup import candidates, only
from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.model.verdict import Failure
from harness.views.progress import show_progress

if TYPE_CHECKING:
    from harness.profiling.session import Subject


@contextmanager
def open_subject(workspace: Workspace, arguments: Namespace) -> Iterator["Subject"]:
    submission = only(candidates(workspace, arguments.entry, arguments), arguments.entry)
    options = judging_options(arguments, mode="benchmark", shape=arguments.shape)
    workspace.store.create()
    with open_launcher(workspace) as launcher, show_progress(workspace.errors, submission.name) as progress:
        progress("loading torch")
        from harness.device.select import select_device
        from harness.profiling.session import Subject

        yield Subject(launcher, select_device(arguments.device), submission, options, progress)


def gpu_tool(subject: "Subject", name: str, package: str) -> str:
    from harness.profiling.tools import find_tool

    program = find_tool(name, package)
    if subject.device.kind != "cuda":
        raise UsageError(f"{name} needs an NVIDIA GPU, and the device is {subject.device.model}")
    if subject.options.require_sandbox:
        raise UsageError(f"{name} cannot work under the sandbox's seccomp layer; leave out --require-sandbox")
    return program


def keep(workspace: Workspace, subject: "Subject", suffix: str, content: bytes) -> Path | None:
    if not content:
        return None
    name = re.sub(r"[^\w.-]", "_", subject.submission.name)[:40].lstrip(".-")
    file = workspace.store.results / "profiles" / f"{name}-{re.sub('[-:]', '', clock.now())[:19]}{suffix}"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    return short(file)


def outcome_json(subject: "Subject", failure: Failure | None, file: Path | None) -> dict[str, Any]:
    return {
        "submission": subject.submission.name,
        "task": subject.submission.task.name,
        "device": subject.device.model,
        "verdict": failure and failure.verdict,
        "reason": failure.reason if failure else "",
        "file": file and str(file),
    }
