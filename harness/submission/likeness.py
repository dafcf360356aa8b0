"""Telling whether two entries are the same but for names, comments and layout."""

import ast
import hashlib
import keyword
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.model import bundle

_TOKEN = re.compile(r"[^\W\d]\w*|[0-9][\w.]*|\S")
_C_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_C_WORDS = {"int", "float", "double", "half", "char", "void", "const", "unsigned", "struct", "template"}
_KEPT_NAMES = {*keyword.kwlist, *_C_WORDS}
# A shorter entry, such as one call of a library, is alike by nature.
_FEWEST_TOKENS = 40


class Likeness(NamedTuple):
    """Hashes that two entries share if they are alike."""

    code: str
    without_numbers: str  # which a starter still has once its tile sizes are changed
    is_short: bool


def likeness_of(source: str) -> Likeness:
    files = [[*_renamed(_tokens(name, text))] for name, text in bundle.split(source).items()]
    without_numbers = [[token for token in tokens if not token[0].isdigit()] for tokens in files]
    return Likeness(_digest(files), _digest(without_numbers), sum(map(len, files)) < _FEWEST_TOKENS)


def _digest(files: list[list[str]]) -> str:
    return hashlib.sha256(repr(sorted(files)).encode()).hexdigest()


def _tokens(file_name: str, text: str) -> list[str]:
    if file_name.endswith(".py"):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return _TOKEN.findall(ast.unparse(_Bare().visit(ast.parse(text))))
    return _TOKEN.findall(_C_COMMENT.sub(" ", text))


class _Bare(ast.NodeTransformer):
    """Drops docstrings, and the comments and layout of the CUDA in any other string."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            return ast.Constant(" ".join(_TOKEN.findall(_C_COMMENT.sub(" ", node.value))))
        return node


def _renamed(tokens: list[str]) -> Iterator[str]:
    """Make all names one, but number by their first use those after a dot, which are mostly a library's."""
    numbers: dict[str, int] = {}
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token.isidentifier() and token not in _KEPT_NAMES:
            yield f"name{numbers.setdefault(token, len(numbers))}" if before == "." else "name"
        else:
            yield token
