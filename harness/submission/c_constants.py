"""Finding where C++ or CUDA, or a compiler's flag, gives a constant its value."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# What stands for each character of a short pair of braces: Python's `{rows}`, or C++'s `N{4}`.
_BRACED = "\0"
# The parts of a text that would be mistaken for the end of a statement, or for a definition.
_MISLEADING = re.compile(
    r"""(?P<comment>(?<!:)//[^\n]*|/\*(?!["'.]).*?(?:\*/|\Z)|\btemplate\s*<[^<>;]*>)"""
    r"|(?P<braced>\{(?:\w[^{};\n]{0,200})?\})"
    r"|(?P<number>\b\d\w*(?:'\w+)+)",
    re.DOTALL,
)
_MASKS = {"comment": " ", "braced": _BRACED, "number": "0"}
# A place where Python writes a value into the CUDA.
_PLACEHOLDER = re.compile(rf"{_BRACED}|%[(ds]|\$")
# A quote ends a statement too, since one string may follow another.
_STATEMENT = re.compile(r"""(?P<words>[^;{}"']+)|[{}]""")
_OPENS_NAMESPACE = re.compile(r"""(?:\bnamespace\b[\w:\s]*|\bextern\s*\\?"C\\?"\s*)\{{1,2}\Z""")
_LONGEST_NAMESPACE_HEAD = 200
_BRACKET_OR_CONST = re.compile(r"[()]|\b(?:constexpr|const)\s+[\w:]")
_NEXT_DECLARATOR = re.compile(rf",\s*\w+\s*[=\[{_BRACED}]")


class CValue(NamedTuple):
    """The place of a constant's value in a text."""

    start: int
    end: int
    is_written_out: bool  # false if Python fills it in, or there is none
    is_local: bool = False  # to a function or a class


def values_in_c(name: str, text: str) -> Iterator[CValue]:
    """Each value that a name is given, outside comments. The text may be a Python string with its quotes."""
    code = _MISLEADING.sub(_masked, text).replace("\\n", "\n ")
    flag = rf"""(?<![^\s"'])-D ?{name}(?:=|(?=["']))([^\s"']*)"""
    macro = rf"""#[ \t]*define[ \t]+{name}(?![\w(])[ \t]*([^\n"']*)"""
    for found in (*re.finditer(flag, code), *re.finditer(macro, code)):
        yield _value(code, *found.span(1))
    is_local = [False]  # at the top, and then within each brace that is open
    for statement in _STATEMENT.finditer(code):
        if statement["words"]:
            for value in _in_declaration(name, code, statement):
                yield value._replace(is_local=is_local[-1])
        elif statement[0] == "{":
            head_start = max(0, statement.start() - _LONGEST_NAMESPACE_HEAD)
            is_local.append(not _OPENS_NAMESPACE.search(code, head_start, statement.end()))
        elif len(is_local) > 1:
            is_local.pop()


def _masked(found: re.Match[str]) -> str:
    """What replaces a misleading part, so that every other character keeps its place."""
    return re.sub(".", _MASKS[found.lastgroup or ""], found[0])


def _value(code: str, start: int, end: int) -> CValue:
    value = code[start:end].rstrip()
    goes_on_below = value.endswith("\\")
    is_written_out = bool(value) and not goes_on_below and not _PLACEHOLDER.search(value)
    return CValue(start, start + len(value), is_written_out)


def _in_declaration(name: str, code: str, statement: re.Match[str]) -> Iterator[CValue]:
    first = _start_of_constants(code, statement) if name in statement[0] else None
    if first is None:
        return
    is_whole = code.startswith(";", statement.end())
    head = re.compile(rf"(?<![\w.:]){name}\s*(?:=(?!=)\s*|({_BRACED}+)\s*$)")
    for start, end in _between_commas(code, first, statement.end()):
        given = head.search(code, start, end)
        if given is None:
            continue
        is_parameter = code.count("(", start, given.start()) > code.count(")", start, given.start())
        if is_parameter:
            continue
        if given[1]:
            yield CValue(given.start(1) + 1, given.end(1) - 1, is_written_out=True)
        elif is_whole or end < statement.end():
            yield _value(code, given.end(), end)
        else:  # the string ends, and Python adds the value to it
            yield CValue(given.end(), end, is_written_out=False)


def _start_of_constants(code: str, statement: re.Match[str]) -> int | None:
    """Where a statement says `const` or `constexpr` outside brackets. Macros may stand before that."""
    depth = 0
    for found in _BRACKET_OR_CONST.finditer(code, *statement.span()):
        if found[0] == "(":
            depth += 1
        elif found[0] == ")":
            depth = max(0, depth - 1)
        elif depth == 0:
            return found.start()
    return None


def _between_commas(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start and end of each declarator. Commas within brackets or a template's arguments part none."""
    depth = 0
    for at in range(start, end):
        depth += (code[at] in "([") - (code[at] in ")]")
        if code[at] == "," and depth <= 0 and _NEXT_DECLARATOR.match(code, at):
            yield start, at
            start = at + 1
    yield start, end
