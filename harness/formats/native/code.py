"""The code that a competition's own tasks share, as syntax trees. It is never imported here."""

import ast

from harness.formats.fingerprint import canonical, digest, reachable, statements_of
from harness.model.task import Task

SHARED_FILES = ("task.py", "reference.py")


def shared_statements(task: Task) -> list[ast.stmt]:
    """The top-level statements of task.py, and then those of reference.py."""
    return [statement for name in SHARED_FILES for statement in statements_of(name, task.files[name])]


def work_fingerprint(task: Task) -> str:
    """A hash of the function that states the task's work. It decides the physical floor, and no time."""
    if not task.work:
        return ""
    return digest(canonical(reachable(shared_statements(task), {task.work})))
