"""`kernelrank check`"""

import dataclasses
import re
from argparse import Namespace
from pathlib import Path

from harness.cli.lookup import named_submissions
from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.common.files import replace
from harness.model.submission import Submission
from harness.service.tools import Compiled, compile_each
from harness.views.compiled import show_compiled


def execute(workspace: Workspace, arguments: Namespace) -> int:
    submissions = named_submissions(workspace, arguments)
    if arguments.ptx:
        try:
            arguments.ptx.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--ptx {arguments.ptx}: cannot make that folder: {error.strerror}") from None
    exit_code = 0
    saved: list[Path] = []
    built = compile_each(workspace.backend, submissions, workspace.options(), arguments.arch)
    for submission, compiled in zip(submissions, built, strict=True):
        ptx = _save_ptx(compiled, submission, arguments.ptx, saved) if arguments.ptx else []
        _report(workspace, submission, str(arguments.arch), compiled, ptx)
        saved += ptx
        exit_code = max(exit_code, compiled.verdict.exit_code)
    return exit_code


def _save_ptx(compiled: Compiled, submission: Submission, folder: Path, taken: list[Path]) -> list[Path]:
    files: list[Path] = []
    for extension in compiled.extensions:
        stem = re.sub(r"[^\w.-]", "_", f"{submission.name[:40]}.{extension.name[:40]}")
        for ptx in extension.ptx:
            file = folder / f"{stem}.ptx"
            number = 1
            while file in taken or file in files:
                number += 1
                file = folder / f"{stem}.{number}.ptx"
            replace(file, ptx.encode(errors="replace"))
            files.append(file)
    return files


def _report(
    workspace: Workspace, submission: Submission, arch: str, compiled: Compiled, files: list[Path]
) -> None:
    if not workspace.json:
        show_compiled(workspace.console, submission, arch, compiled, files)
        return
    kernels = [
        {"extension": extension.name} | dataclasses.asdict(kernel)
        for extension in compiled.extensions
        for kernel in extension.kernels
    ]
    workspace.emit(
        {
            "submission": submission.name,
            "task": submission.task.name,
            "arch": arch,
            "verdict": compiled.verdict.value,
            "reason": compiled.reason,
            "emulated": sorted(compiled.notes.emulated),
            "rewrites": compiled.notes.rewrites,
            "kernels": kernels,
            "ptx": [str(file) for file in files],
            "log": compiled.log,
            "duration_s": round(compiled.duration_s, 2),
        }
    )
