"""What `check` found, in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from harness.builds.resources import CompiledKernel
from harness.launch.compile_only import Compiled
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.views.terminal import headline, indented, make_table, plain, print_indented

# A template's arguments can run to pages; --json has them whole.
_LONGEST_NAME = 90


def show_compiled(
    console: Console, submission: Submission, arch: str, compiled: Compiled, ptx: Sequence[Path]
) -> None:
    console.print(headline(compiled.verdict, submission.name, f"for {arch} in {compiled.duration_s:.1f} s"))
    task = plain(f"task {submission.task.name} (from {submission.task_from})", "dim")
    print_indented(console, [task, *map(plain, compiled.reason.splitlines())])
    kernels = [kernel for extension in compiled.extensions for kernel in extension.kernels]
    if kernels:
        console.print(indented(_table(kernels)))
    lines = [plain(f"rewritten: {rewrite}", "yellow") for rewrite in compiled.notes.rewrites]
    if compiled.verdict is Verdict.BUILT:
        if compiled.notes.obstacle:
            lines.append(plain(compiled.notes.obstacle.text, "yellow"))
        caveat = "Compiled only: not linked, and not run. Shared memory is static, except Triton's."
        lines.append(plain(caveat, "dim"))
    lines += [plain(f"PTX: {file}", "dim") for file in ptx]
    print_indented(console, lines)
    console.print()


def _table(kernels: Sequence[CompiledKernel]) -> Table:
    table = make_table("Kernel", ">Registers", ">Shared B", ">Stack B", ">Spill B")
    for kernel in kernels:
        name = kernel.name if len(kernel.name) <= _LONGEST_NAME else f"{kernel.name[: _LONGEST_NAME - 3]}..."
        figures = (kernel.registers, kernel.shared_bytes, kernel.stack_bytes)
        spills = plain(f"{kernel.spill_store_bytes:,}", "bold red" if kernel.spill_store_bytes else "")
        table.add_row(plain(name), *(f"{figure:,}" for figure in figures), spills)
    return table
