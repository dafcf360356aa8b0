"""A hash of what decides a task's results. Runs under another fingerprint are stale.

It covers the shapes, the tolerances, and the code that the generator and the reference can reach. So
a comment, a limit or a new task in the same files leaves a board as it is.
"""

import ast
import dataclasses
import functools
import hashlib
import json
from typing import Any

from harness.errors import UsageError
from harness.formats.generating import require_fit
from harness.model.task import Task


def fingerprints(task: Task) -> dict[str, str]:
    """By kind of device."""
    definition = {
        "code": _whole(task) if task.foreign else [_canonical(statement) for statement in _reachable(task)],
        "functions": [task.generator, task.reference],
        "tolerance": dataclasses.asdict(task.tolerance),
        "full_range": task.full_range and dataclasses.asdict(task.full_range),
        "strict": task.strict,
        "writable": task.writable,
        **({} if task.ranking_by == "geom" else {"ranking_by": task.ranking_by}),
    }
    texts = {
        kind: json.dumps(definition | {"shapes": dataclasses.asdict(shapes)}, sort_keys=True)
        for kind, shapes in task.shapes.items()
    }
    return {kind: hashlib.sha256(text.encode()).hexdigest()[:16] for kind, text in texts.items()}


def _whole(task: Task) -> dict[str, Any]:
    """A problem's files are all its own, so all of them count."""
    return {
        name: _canonical(statements_of(name, content)) if name.endswith(".py") else content.hex()
        for name, content in task.files.items()
    }


def _reachable(task: Task) -> list[ast.stmt]:
    statements = [s for name in ("task.py", "reference.py") for s in statements_of(name, task.files[name])]
    bound = [_bound_names(statement) for statement in statements]
    for key, file in (("generator", "task.py"), ("reference", "reference.py")):
        name = getattr(task, key)
        if not any(name in names or "*" in names for names in bound):
            fix = "add that function, or name another"
            raise UsageError(f"tasks/{task.name}.yml, {key}: {file} does not define `{name}`; {fix}")
    for statement in statements:
        if isinstance(statement, ast.FunctionDef) and statement.name == task.generator:
            require_fit(task, statement)

    wanted = {task.generator, task.reference, "*"}
    kept: set[int] = set()
    # A statement that binds no name is there for its effect, so it always counts.
    while found := [i for i, names in enumerate(bound) if i not in kept and (not names or names & wanted)]:
        kept.update(found)
        for node in (node for i in found for node in ast.walk(statements[i])):
            wanted.update(getattr(node, field) for field in ("id", "attr", "name") if hasattr(node, field))
    return [statements[i] for i in sorted(kept)]


@functools.cache
def statements_of(name: str, content: bytes) -> list[ast.stmt]:
    """The top-level statements, with one import for each imported name."""
    try:
        body = ast.parse(content, name).body
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{name} is not valid Python: {error}") from None
    statements: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            statements += [ast.ImportFrom(statement.module, [alias], 0) for alias in statement.names]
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
