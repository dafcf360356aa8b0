"""A hash of what decides a task's results. Runs under another fingerprint are stale.

It covers the shapes, the tolerances, and the code that the generator and the reference can reach. So
a comment, a limit or a new task in the same files leaves a board as it is.
"""

import ast
import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

from harness.competition.task import Task
from harness.errors import UsageError


def fingerprint(task: Task, device_kind: str) -> str:
    definition = {
        "code": [_canonical(statement) for statement in _reachable(task)],
        "functions": [task.generator, task.reference],
        "shapes": dataclasses.asdict(task.shapes[device_kind]),
        "tolerance": dataclasses.asdict(task.tolerance),
        "full_range": task.full_range and dataclasses.asdict(task.full_range),
        "strict": task.strict,
        "writable": task.writable,
    }
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


def _reachable(task: Task) -> list[ast.stmt]:
    statements = [s for name in ("task.py", "reference.py") for s in _statements(task.root / name)]
    bound = [_bound_names(statement) for statement in statements]
    for key, file in (("generator", "task.py"), ("reference", "reference.py")):
        name = getattr(task, key)
        if not any(name in names or "*" in names for names in bound):
            raise UsageError(f"tasks/{task.name}.yml, {key}: {file} does not define `{name}`")

    wanted = {task.generator, task.reference, "*"}
    kept: set[int] = set()
    # A statement that binds no name is there for its effect, so it always counts.
    while found := [i for i, names in enumerate(bound) if i not in kept and (not names or names & wanted)]:
        kept.update(found)
        for node in (node for i in found for node in ast.walk(statements[i])):
            wanted.update(getattr(node, field) for field in ("id", "attr", "name") if hasattr(node, field))
    return [statements[i] for i in sorted(kept)]


def _statements(path: Path) -> list[ast.stmt]:
    """The top-level statements, with one import for each imported name."""
    try:
        body = ast.parse(path.read_bytes()).body
    except OSError as error:
        raise UsageError(f"cannot read {path.name}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path.name} is not valid Python: {error}") from None
    statements: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            statements += [ast.ImportFrom(statement.module, [name], 0) for name in statement.names]
        elif not _is_docstring(statement):
            statements.append(statement)
    return statements


def _bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _canonical(node: Any) -> Any:
    """Like `ast.dump`, but the same on every Python: newer ones add fields that are empty in older code."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _canonical(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    return node
