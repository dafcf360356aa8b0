"""`kernelrank check`"""

import dataclasses
import re
from argparse import Namespace
from pathlib import Path

from harness.cli.judging import judging_options, open_launcher
from harness.cli.run import named_submissions
from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.launch.compile_only import BuildTarget, Compiled, compile_only
from harness.model.submission import Submission
from harness.views.compiled import show_compiled
from harness.views.progress import show_progress


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    submissions = named_submissions(workspace, arguments)
    options, destination = judging_options(arguments), BuildTarget(arguments.arch)
    if arguments.ptx:
        try:
            arguments.ptx.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--ptx {arguments.ptx}: cannot make that folder: {error.strerror}") from None
    code = 0
    saved: list[Path] = []
    with open_launcher(workspace) as launcher:
        for submission in submissions:
            with show_progress(workspace.errors, submission.name) as progress:
                progress("importing")
                compiled = compile_only(launcher, submission, options, destination, progress)
            files = _save_ptx(compiled, submission, arguments.ptx, saved) if arguments.ptx else []
            _report(workspace, submission, str(arguments.arch), compiled, files)
            saved += files
            code = max(code, compiled.verdict.exit_code)
    return code


def _save_ptx(compiled: Compiled, submission: Submission, folder: Path, taken: list[Path]) -> list[Path]:
    files: list[Path] = []
    for extension in compiled.extensions:
        stem = re.sub(r"[^\w.-]", "_", f"{submission.name[:40]}.{extension.name[:40]}")
        for ptx in extension.ptx:
            file, number = folder / f"{stem}.ptx", 1
            while file in (*taken, *files):
                file = folder / f"{stem}.{(number := number + 1)}.ptx"
            file.write_bytes(ptx.encode(errors="replace"))
            files.append(file)
    return files


def _report(
    workspace: Workspace, submission: Submission, arch: str, compiled: Compiled, files: list[Path]
) -> None:
    workspace.note_gaps(compiled.sandbox)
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
