"""Finding where C++ or CUDA, or a compiler's flag, gives a constant its value."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# What stands for each character of a short pair of braces: Python's `{rows}`, or C++'s `N{4}`.
_BRACED = "\0"
_COMMENT_OR_BRACED = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|(\{(?:\w[^{};\n]{0,200})?\})", re.DOTALL)
# A place where Python writes a value into the CUDA.
_PLACEHOLDER = re.compile(rf"{_BRACED}|%[(ds]|\$")
# A quote ends a statement too, since one string may follow another.
_STATEMENT = re.compile(
    r"""(?P<namespace>(?:namespace\b[\w:\s]{0,200}|extern\s*\\?"C\\?"\s*)\{+)"""
    r"""|(?P<directive>\#[^\n"']*)|[{}]|(?P<words>[^\s;{}"'#][^;{}"'#]*)"""
)
_DECLARES_CONSTANTS = re.compile(r"(?:[\w:]+\s+){0,6}(?:constexpr|const)\s+[\w:]")
_NEXT_DECLARATOR = re.compile(rf",\s*\w+\s*[=\[{_BRACED}]")


class CValue(NamedTuple):
    """The place of a constant's value in a text."""

    start: int
    end: int
    is_written_out: bool  # false if Python fills it in, or there is none
    is_local: bool = False  # to a function or a class


def values_in_c(name: str, text: str) -> Iterator[CValue]:
    """Each value that a name is given, outside comments. The text may be a Python string with its quotes."""
    code = _COMMENT_OR_BRACED.sub(_blanked, text).replace("\\n", "\n ")
    for flag in re.finditer(rf"""(?<![^\s"'])-D ?{name}(?:=|(?=["']))([^\s"']*)""", code):
        yield _value(code, *flag.span(1))
    scopes: list[bool] = []  # for each open brace, whether what it holds is local
    for statement in _STATEMENT.finditer(code):
        if statement["namespace"]:
            scopes += [False] * statement[0].count("{")
        elif statement["directive"]:
            yield from _in_macro(name, code, statement)
        elif statement["words"]:
            for value in _in_declaration(name, code, statement):
                yield value._replace(is_local=any(scopes))
        elif statement[0] == "{":
            scopes.append(True)
        elif scopes:
            scopes.pop()


def _blanked(found: re.Match[str]) -> str:
    """What replaces a comment or a short pair of braces, so that every other character keeps its place."""
    return re.sub(".", _BRACED if found[1] else " ", found[0])


def _value(code: str, start: int, end: int) -> CValue:
    value = code[start:end].rstrip()
    goes_on_below = value.endswith("\\")
    is_written_out = bool(value) and not goes_on_below and not _PLACEHOLDER.search(value)
    return CValue(start, start + len(value), is_written_out)


def _in_macro(name: str, code: str, directive: re.Match[str]) -> Iterator[CValue]:
    head = re.match(rf"#[ \t]*define[ \t]+{name}(?![\w(])[ \t]*", directive[0])
    if head:
        yield _value(code, directive.start() + head.end(), directive.end())


def _in_declaration(name: str, code: str, statement: re.Match[str]) -> Iterator[CValue]:
    if not _DECLARES_CONSTANTS.match(statement[0]):
        return
    is_whole = code.startswith(";", statement.end())
    head = re.compile(rf"(?<![\w.:]){name}\s*(?:=(?!=)\s*|({_BRACED}+)\s*$)")
    for start, end in _between_commas(code, *statement.span()):
        given = head.search(code, start, end)
        if given is None or "(" in code[start : given.start()]:  # a parameter's default
            continue
        if given[1]:
            yield CValue(given.start(1) + 1, given.end(1) - 1, is_written_out=True)
        elif is_whole or end < statement.end():
            yield _value(code, given.end(), end)
        else:  # the string ends, and Python adds the value to it
            yield CValue(given.end(), end, is_written_out=False)


def _between_commas(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start and end of each declarator. Commas within brackets or a template's arguments part none."""
    depth = 0
    for at in range(start, end):
        depth += (code[at] in "([") - (code[at] in ")]")
        if code[at] == "," and depth <= 0 and _NEXT_DECLARATOR.match(code, at):
            yield start, at
            start = at + 1
    yield start, end
