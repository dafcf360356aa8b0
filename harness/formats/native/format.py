"""How a competition's own tasks are loaded, staged and fingerprinted."""

import ast
from pathlib import Path

from harness.formats.fingerprint import canonical, reachable
from harness.formats.native.code import shared_statements
from harness.model.task import CUSTOM_KERNEL, Task


class NativeFormat:
    """The `ProblemFormat` of a competition's own tasks."""

    generator_module = "task"
    seed_bits = 63
    entry_loader = "custom_kernel"
    interface = CUSTOM_KERNEL

    def load(self, path: Path) -> Task:
        # Imported late, so that a process which is only sent a task does not wait for pydantic.
        from harness.formats.native.task_file import read_task

        return read_task(path, self)

    def staged_files(self, task: Task) -> dict[str, bytes]:
        """The two shared files, with the names that entries import bound to this task's functions."""
        aliases = [f"{alias} = {name}" for alias, name in task.aliases.items()]
        bindings = [
            f"from task import {task.generator} as generate_input",
            "from utils import make_match_reference",
        ]
        if task.reference:
            bindings.append(f"ref_kernel = {task.reference}")
        tolerances = f"rtol={task.tolerance.rtol}, atol={task.tolerance.atol}"
        check = task.check or f"make_match_reference(ref_kernel, {tolerances})"
        bindings.append(f"check_implementation = {check}")
        return {
            "task.py": _with_lines(task.files["task.py"], aliases),
            "reference.py": _with_lines(task.files["reference.py"], bindings),
        }

    def fingerprinted_code(self, task: Task) -> object:
        """The code that this task can reach. The rest of the two files is for other tasks."""
        functions = {task.generator, task.reference, task.check or ""}
        code = canonical(reachable(shared_statements(task), functions))
        return [code, task.check] if task.check else code

    def shown_code(self, task: Task) -> str:
        statements = reachable(shared_statements(task), {task.reference, task.check or ""})
        # The two files are shown as one, so neither imports the other, nor a module twice.
        texts = [ast.unparse(statement) for statement in statements if not _imports_task(statement)]
        return "\n\n".join(dict.fromkeys(texts))


def _with_lines(content: bytes, lines: list[str]) -> bytes:
    return content + b"\n" + "".join(f"{line}\n" for line in lines).encode()


def _imports_task(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "task"
