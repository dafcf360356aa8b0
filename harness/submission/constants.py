"""Finding an entry's top-level constants, in its Python and in its CUDA, and giving them other values."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.common.errors import UsageError
from harness.model import bundle

# A statement that declares constants, from the start of a line or of a string.
_DECLARATION = re.compile(
    r"""(?:^|(?<=["']))(?:(?:static|inline|__device__)[ \t]+)*(?:constexpr|const)\b[^;]{0,2000};""",
    re.MULTILINE,
)
_INDENTED_DECLARATION = re.compile(
    r"^[ \t]+(?:(?:static|inline)[ \t]+)*(?:constexpr|const)\b[^;]{0,2000};", re.MULTILINE
)
_C_COMMENT = re.compile(r"//[^\n]*|/\*[^\n]*?\*/")
# A place where Python writes a value into the CUDA.
_PLACEHOLDER = re.compile(r"\{\s*[A-Za-z_]|%[(ds]|\$|\{\}")


class Definition(NamedTuple):
    """Where one of an entry's files gives a constant its value."""

    file: str
    start: int
    end: int
    language: str  # "c", "python", or "python string" if the value is in quotes


def definitions_of(name: str, source: str) -> list[Definition]:
    """Every top-level definition of a name. There are several where Python and CUDA each have their own."""
    files = bundle.split(source)
    found: list[Definition] = []
    for file, text in files.items():
        if file.endswith(".py"):
            found += _in_python(name, file, text)
        found += _in_c(name, file, text, _DECLARATION)
    if found:
        return found
    # CUDA in a namespace, or in an indented string. Several would be different functions' own.
    indented = [it for file, text in files.items() for it in _in_c(name, file, text, _INDENTED_DECLARATION)]
    return indented if len(indented) == 1 else []


def with_values(
    source: str, definitions: Mapping[str, Sequence[Definition]], values: Mapping[str, str]
) -> str:
    """The source with other values for these constants. Its lines keep their numbers."""
    files = bundle.split(source)
    places = [(definition, name) for name in values for definition in definitions[name]]
    for (file, start, end, language), name in sorted(places, reverse=True):
        text = files[file]
        value = _spelled(values[name], language)
        line_ends = "\n" * text.count("\n", start, end)
        if line_ends and language != "c":
            value = f"({value}{line_ends})"
            line_ends = ""
        files[file] = text[:start] + value + line_ends + text[end:]
    main = files.pop(bundle.MAIN)
    return bundle.join(main, files)


def _spelled(value: str, language: str) -> str:
    if language == "python string":
        return repr(value)
    if value.lower() in ("true", "false"):
        return value.lower() if language == "c" else value.capitalize()
    return value


def _in_python(name: str, file: str, text: str) -> Iterator[Definition]:
    lines = text.split("\n")

    def offset(line: int, column_bytes: int) -> int:
        return sum(len(it) + 1 for it in lines[: line - 1]) + len(
            lines[line - 1].encode()[:column_bytes].decode()
        )

    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in ast.parse(text).body:
            for value in _values_given(name, statement):
                if isinstance(statement, ast.Assign) and len(statement.targets) > 1:
                    where = f"{file}, line {statement.lineno}"
                    raise UsageError(f"{where} gives {name} and another name one value; give each its own")
                is_wrapped = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("constexpr")
                inner = value.args[0] if isinstance(value, ast.Call) and is_wrapped and value.args else value
                is_string = isinstance(inner, ast.Constant) and isinstance(inner.value, str)
                start = offset(inner.lineno, inner.col_offset)
                end = offset(inner.end_lineno or 0, inner.end_col_offset or 0)
                yield Definition(file, start, end, "python string" if is_string else "python")


def _values_given(name: str, statement: ast.stmt) -> Iterator[ast.expr]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return
    for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
        pairs = [(target, statement.value)]
        if isinstance(target, ast.Tuple) and isinstance(statement.value, ast.Tuple):
            pairs = [*zip(target.elts, statement.value.elts, strict=False)]
        yield from (value for left, value in pairs if isinstance(left, ast.Name) and left.id == name)


def _in_c(name: str, file: str, text: str, declarations: re.Pattern[str]) -> Iterator[Definition]:
    code = _C_COMMENT.sub(lambda comment: " " * len(comment[0]), text)
    spans = []
    if declarations is _DECLARATION:
        macros = re.finditer(
            rf"""(?:^|(?<=["']))[ \t]*#[ \t]*define[ \t]+{name}[ \t]+([^\n"'\\]*[^\s"'\\])""",
            code,
            re.MULTILINE,
        )
        flags = re.finditer(rf"""["']-D{name}=([^\s"']+)["']""", text)
        spans += [found.span(1) for found in (*macros, *flags)]
    for declaration in declarations.finditer(code):
        given = re.search(rf"(?<![\w.:]){name}\s*=(?!=)\s*", declaration[0])
        if given and "{" not in _without_placeholders(
            declaration[0][: given.start()]
        ):  # as in a function's body
            start = declaration.start() + given.end()
            spans.append((start, _end_of_value(code, start, declaration.end())))
    for start, end in spans:
        if not _PLACEHOLDER.search(text, start, end):
            yield Definition(file, start, end, "c")


def _without_placeholders(text: str) -> str:
    return re.sub(r"\{\w*\}", "", text)


def _end_of_value(code: str, start: int, limit: int) -> int:
    """Where an initialiser ends: at the first comma or semicolon outside brackets."""
    depth = 0
    for at in range(start, limit):
        depth += (code[at] in "([{") - (code[at] in ")]}")
        if code[at] in ",;" and depth <= 0:
            return start + len(code[start:at].rstrip())
    return limit - 1
