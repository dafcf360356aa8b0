"""An entry's top-level constants, in its Python and in its CUDA, and giving them other values."""

import ast
import bisect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from harness.common.errors import UsageError
from harness.model import bundle
from harness.submission.c_constants import values_in_c
from harness.submission.python_constants import is_plain_string, strings_in, values_in_python
from harness.submission.python_text import syntax_error_in, tree_of

Language = Literal["c", "python", "python string"]


class Definition(NamedTuple):
    """Where one of an entry's files gives a constant its value."""

    file: str
    start: int
    end: int
    line: int
    language: Language
    value: str  # as it is written, but with no brackets around it, and a string as `repr` gives it
    is_written_out: bool  # false if there is no value there to replace
    is_local: bool = False  # to a function or a class of the CUDA

    @property
    def place(self) -> str:
        return f"line {self.line}" if self.file == bundle.MAIN else f"line {self.line} of {self.file}"


def definitions_of(name: str, source: str) -> list[Definition]:
    """The places that must all change for a constant to have another value. Empty if the entry has none.

    Raises UsageError if changing them would not be enough, so that no variant differs from its label.
    """
    files = bundle.split(source)
    error = syntax_error_in(files[bundle.MAIN])
    if error:
        raise UsageError(f"the entry cannot be swept, since it is not valid Python: {error}")
    found = sorted(definition for file, text in files.items() for definition in _in_file(name, file, text))
    found = _without_unrelated_locals(name, found)
    if any(definition.language != "c" for definition in found):
        found = [it for it in found if not _is_filled_from(name, it, files[it.file])]
    for definition in found:
        if not definition.is_written_out:
            raise UsageError(
                f"{name} cannot be swept: {definition.place} sets it with no value of its own to replace. "
                f"Write a plain value there, as in `{name} = 4`, or sweep the constant that it comes from"
            )
    return found


def with_values(
    source: str, definitions: Mapping[str, Sequence[Definition]], values: Mapping[str, str]
) -> str:
    """The source with other values for these constants. Its lines keep their numbers."""
    files = bundle.split(source)
    places = [(definition, name) for name in values for definition in definitions[name]]
    for definition, name in sorted(places, reverse=True):
        text = files[definition.file]
        value = _spelled(values[name], definition.language)
        line_ends = "\n" * text.count("\n", definition.start, definition.end)
        if line_ends and definition.language != "c":
            value = f"({value}{line_ends})"
            line_ends = ""
        files[definition.file] = text[: definition.start] + value + line_ends + text[definition.end :]
    main = files.pop(bundle.MAIN)
    return bundle.join(main, files)


def has_value(definitions: Sequence[Definition], value: str) -> bool:
    """Whether a constant has this value already, in all of its definitions."""
    return all(it.value == _spelled(value, it.language) for it in definitions)


def is_quoted(definitions: Sequence[Definition], value: str) -> bool:
    """Whether this value would be written as a string."""
    return any(_spelled(value, it.language) == repr(value) for it in definitions)


def _spelled(value: str, language: Language) -> str:
    if value.lower() in ("true", "false"):
        return value.lower() if language == "c" else value.capitalize()
    return repr(value) if language == "python string" and value != "None" else value


def _is_filled_from(name: str, definition: Definition, text: str) -> bool:
    """Whether a place in the CUDA seems to get the value of Python's constant of that name."""
    if definition.language != "c" or definition.is_written_out:
        return False
    rest_of_line = text[definition.end :].partition("\n")[0]  # as in `"-DN=" + str(N)`
    is_unnamed = re.search(r"\{\d*\}|%[ds]", definition.value)
    return bool(is_unnamed or re.search(rf"\b{name}\b", definition.value or rest_of_line, re.IGNORECASE))


def _without_unrelated_locals(name: str, found: Sequence[Definition]) -> list[Definition]:
    """A function's own constant counts only if it repeats the value of the others, or there are none."""
    outer = [definition for definition in found if not definition.is_local]
    if outer:
        values = {definition.value.lower() for definition in outer}
        return [definition for definition in found if definition.value.lower() in values]
    for other in found[1:]:
        if other.value != found[0].value:
            raise UsageError(
                f"{name} cannot be swept: {found[0].place} and {other.place} give different functions "
                "their own values. Rename one, or move it to the top level"
            )
    return [*found]


def _in_file(name: str, file: str, text: str) -> Iterator[Definition]:
    spans = _Spans(text)
    if not file.endswith(".py"):
        yield from _in_c(name, file, spans, 0, len(text))
        return
    tree = tree_of(text)
    if tree is None:  # importing it will report the error
        return
    for node, is_written_out in values_in_python(name, tree):
        start, end = spans.of(node)
        if is_plain_string(node):
            yield Definition(file, start, end, node.lineno, "python string", ast.unparse(node), True)
        else:
            yield Definition(file, start, end, node.lineno, "python", text[start:end], is_written_out)
    for node in strings_in(tree):
        yield from _in_c(name, file, spans, *spans.of(node))


def _in_c(name: str, file: str, spans: "_Spans", start: int, end: int) -> Iterator[Definition]:
    """The definitions in the part of a file from `start` to `end`."""
    part = spans.text[start:end]
    for found in values_in_c(name, part) if name in part else ():
        value = part[found.start : found.end]
        yield Definition(
            file,
            start + found.start,
            start + found.end,
            spans.line_at(start + found.start),
            "c",
            value.removeprefix("(").removesuffix(")"),
            found.is_written_out,
            found.is_local,
        )


class _Spans:
    """A text, with the means to go between its places and a syntax tree's lines and columns of bytes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._lines = text.split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]

    def of(self, node: ast.expr) -> tuple[int, int]:
        start = self._place(node.lineno, node.col_offset)
        return start, self._place(node.end_lineno or 0, node.end_col_offset or 0)

    def line_at(self, place: int) -> int:
        return bisect.bisect(self._starts, place)

    def _place(self, line: int, column_bytes: int) -> int:
        text = self._lines[line - 1]
        column = column_bytes if text.isascii() else len(text.encode()[:column_bytes].decode())
        return self._starts[line - 1] + column
