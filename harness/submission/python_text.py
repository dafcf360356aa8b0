"""Questions about text that may be Python."""

import ast
import re
import warnings

_DEFINES_ENTRY = re.compile(
    r"^[^#\n]{0,1000}(\bdef |\bclass |\bas |\bimport .{0,1000})(custom_kernel|ModelNew)\b"
    r"|^[ \t]*(custom_kernel|ModelNew)\s*=",
    re.MULTILINE,
)
_PARSE_ERRORS = SyntaxError, ValueError, RecursionError, MemoryError


def defines_entry(text: str) -> bool:
    """Whether it seems to define `custom_kernel` or `ModelNew`."""
    return _DEFINES_ENTRY.search(text) is not None


def tree_of(text: str) -> ast.Module | None:
    """Its syntax tree, or None if it is not valid Python."""
    try:
        return _parse(text)
    except _PARSE_ERRORS:
        return None


def syntax_error_in(text: str) -> str:
    """Why it is not valid Python, with the line. Empty if it is valid."""
    try:
        _parse(text)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except _PARSE_ERRORS as error:
        return str(error) or "it is nested too deeply"
    return ""


def parses(text: str) -> bool:
    return tree_of(text) is not None


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
