"""How GPU MODE's problems are loaded, staged and fingerprinted.

The readers are imported late, so that a process which reads no such file does not wait for their models.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from harness.common.text import printable
from harness.formats.fingerprint import canonical, statements_of
from harness.formats.gpumode.defaults import PROBLEM_FILE, task_with_defaults
from harness.model.task import CUSTOM_KERNEL, Shapes, Task


class GpuModeFormat:
    """The `ProblemFormat` of a folder with a task.yml."""

    generator_module = "reference"
    # Their generators hand the seed to numpy, or add to it, so it stays well inside 32 bits.
    seed_bits = 30
    entry_loader = "custom_kernel"
    interface = CUSTOM_KERNEL

    def load(self, path: Path) -> Task | None:
        file = path if path.name == PROBLEM_FILE else path / PROBLEM_FILE
        if not os.path.isfile(file):
            return None
        from harness.formats.gpumode.problem_file import read_problem

        return read_problem(file, printable(file.parent.name), self)

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return task.files

    def fingerprinted_code(self, task: Task) -> object:
        """The content of all the problem's files, since it shares them with no other problem."""
        return {
            name: canonical(statements_of(name, content)) if name.endswith(".py") else content.hex()
            for name, content in task.files.items()
        }

    def shown_code(self, task: Task) -> str:
        return task.files["reference.py"].decode(errors="replace")


def problem_task(name: str, root: Path, files: Mapping[str, bytes], cases: Shapes) -> Task:
    """Make a task of a problem's files and cases, as GPU MODE's runner hands them over with no task.yml."""
    return task_with_defaults(name, GpuModeFormat(), root, files, cases)


def read_problem_set(path: Path) -> tuple[list[Task], dict[str, str]]:
    """Read a competition file: its problems, and the reason for each one that cannot be judged."""
    from harness.formats.gpumode.competition_file import read_problems

    return read_problems(path, GpuModeFormat())
