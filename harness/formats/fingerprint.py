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

from harness.common.errors import UsageError
from harness.model.task import Task

_FILES_KEPT = 32
_STATEMENTS_KEPT = 512


def fingerprints(task: Task) -> dict[str, str]:
    """The task's fingerprint for each kind of device."""
    definition = {
        "code": task.format.fingerprinted_code(task),
        "functions": [task.generator, task.reference],
        "tolerance": dataclasses.asdict(task.tolerance),
        "full_range": task.full_range and dataclasses.asdict(task.full_range),
        "strict": task.strict,
        "writable": task.writable,
    }
    # Only where they are used, so that a task without them keeps the fingerprint of its stored runs.
    if task.ranking_by != "geom":
        definition["ranking_by"] = task.ranking_by
    if task.updates:
        definition["updates"] = task.updates
    if task.tolerance_for:
        definition["tolerance_for"] = {
            path: dataclasses.asdict(own) for path, own in task.tolerance_for.items()
        }
    shapes = {kind: dataclasses.asdict(own) for kind, own in (task.written_shapes or task.shapes).items()}
    for kind, hidden in task.hidden_tests.items():
        shapes[kind]["hidden_tests"] = hidden
    return {kind: digest(definition | {"shapes": own}) for kind, own in shapes.items()}


def digest(value: object) -> str:
    """A short hash of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def reachable(statements: list[ast.stmt], roots: set[str]) -> list[ast.stmt]:
    """The top-level statements that the functions named in `roots` can depend on."""
    bound = [bound_names(statement) for statement in statements]
    wanted = {*roots, "*"}
    kept: set[int] = set()
    while True:
        # A statement that binds no name is there for its effect, so it always counts.
        needed = {index for index, names in enumerate(bound) if not names or names & wanted}
        if needed == kept:
            return [statements[index] for index in sorted(kept)]
        for index in needed - kept:
            wanted |= mentioned_names(statements[index])
        kept = needed


# Tasks share their files, so each statement is asked about several times in every command.
@functools.lru_cache(_STATEMENTS_KEPT)
def mentioned_names(statement: ast.stmt) -> set[str]:
    """The names of all variables, attributes and definitions within a statement."""
    fields = ("id", "attr", "name")
    return {getattr(node, field) for node in ast.walk(statement) for field in fields if hasattr(node, field)}


def bound_names(statement: ast.stmt) -> set[str]:
    """The names that a top-level statement defines."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


@functools.lru_cache(_FILES_KEPT)
def statements_of(name: str, content: bytes) -> list[ast.stmt]:
    """Parse a file's top-level statements, with one import for each imported name."""
    try:
        body = ast.parse(content, name).body
        canonical(body)  # which recurses sooner than the parser
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{name} is not valid Python: {error}") from None
    except (RecursionError, MemoryError):
        raise UsageError(f"{name} is nested too deeply for Python to read") from None
    statements: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            statements += [ast.ImportFrom(statement.module, [alias], 0) for alias in statement.names]
        elif not _is_docstring(statement):
            statements.append(statement)
    return statements


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def canonical(node: Any) -> Any:
    """A syntax tree as plain data, less its docstrings.

    Unlike `ast.dump` it is the same on every Python: newer ones add fields that are empty in older code.
    """
    if isinstance(node, ast.stmt):
        return _canonical_statement(node)
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        return _canonical_fields(node)
    if isinstance(node, list):
        return [canonical(item) for item in node if not _is_docstring(item)]
    return node


# Kept for the same reason as `mentioned_names`.
@functools.lru_cache(_STATEMENTS_KEPT)
def _canonical_statement(statement: ast.stmt) -> list[Any]:
    return _canonical_fields(statement)


def _canonical_fields(node: ast.AST) -> list[Any]:
    fields = {name: canonical(value) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]
