"""Questions about text that may be Python."""

import ast
import re
import warnings

_DEFINES_ENTRY = re.compile(
    r"^[^#\n]{0,1000}(\bdef |\bclass |\bas |\bimport .{0,1000})(custom_kernel|ModelNew)\b"
    r"|^[ \t]*(custom_kernel|ModelNew)\s*=",
    re.MULTILINE,
)


def defines_entry(text: str) -> bool:
    """Whether it seems to define `custom_kernel` or `ModelNew`."""
    return _DEFINES_ENTRY.search(text) is not None


def tree_of(text: str) -> ast.Module | None:
    """Its syntax tree, or None if it is not valid Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parses(text: str) -> bool:
    return tree_of(text) is not None
