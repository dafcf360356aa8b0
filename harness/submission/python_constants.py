"""Finding where a Python file gives a top-level constant its value, and the strings that may hold CUDA."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
_OWN_SCOPES = *_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.comprehension


class PythonValue(NamedTuple):
    """The expression that gives a name its value."""

    node: ast.expr
    is_written_out: bool  # if not, as in `M, N = sizes()`, `node` is the name itself


def values_in_python(name: str, tree: ast.Module) -> Iterator[PythonValue]:
    """Each value that a global name is given, also under `if` or `try`.

    One that is worked out from the name itself, as in `N = max(N, 16)` or `N *= 2`, is left out.
    """
    nodes = [*_in_scope(tree)]
    accounted_for: set[ast.expr] = set()
    for statement in nodes:
        if isinstance(statement, ast.AugAssign | ast.AnnAssign):
            accounted_for.add(statement.target)
        for target, value in _assignments(statement):
            if _is_name(target, name):
                accounted_for.add(target)
                if not any(_is_name(node, name) for node in ast.walk(value)):
                    yield PythonValue(_without_constexpr(value), is_written_out=True)
    for function in ast.walk(tree):
        if isinstance(function, _FUNCTIONS) and _declares_global(function, name):
            nodes += _in_scope(function)
    targets = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    for target in targets:
        if target.id == name and target not in accounted_for:
            yield PythonValue(target, is_written_out=False)


def strings_in(tree: ast.AST) -> Iterator[ast.expr]:
    """The strings that a program can use. One that stands alone is a docstring, or code that is set aside."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.expr) and _is_any_string(node):
            yield node
        elif not (isinstance(node, ast.Expr) and _is_any_string(node.value)):
            waiting += ast.iter_child_nodes(node)


def is_plain_string(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_any_string(node: ast.expr) -> bool:
    return is_plain_string(node) or isinstance(node, ast.JoinedStr)


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a module or a function, without its functions, its classes or a main guard."""
    waiting = [*ast.iter_child_nodes(scope)]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            waiting += node.orelse
        elif not isinstance(node, _OWN_SCOPES):
            yield node
            waiting += ast.iter_child_nodes(node)


def _declares_global(function: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Global) and name in node.names for node in _in_scope(function))


def _assignments(statement: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target of a statement that has a value of its own, with that value. `M = N = 4` has none."""
    if isinstance(statement, ast.AnnAssign) and statement.value:
        yield statement.target, statement.value
    elif isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        [target] = statement.targets
        if isinstance(target, ast.Tuple) and isinstance(statement.value, ast.Tuple):
            items = *target.elts, *statement.value.elts
            if not any(isinstance(item, ast.Starred) for item in items):
                yield from zip(target.elts, statement.value.elts, strict=False)
        else:
            yield target, statement.value


def _without_constexpr(value: ast.expr) -> ast.expr:
    """The 4 of `tl.constexpr(4)`, or else the whole value."""
    if isinstance(value, ast.Call) and value.args and ast.unparse(value.func).endswith("constexpr"):
        return value.args[0]
    return value
