"""Where an instruction stands in its source file, from the `.loc` directives of its PTX."""

import ast
import bisect
import re
from pathlib import PurePath

_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_LOCATION = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:[^\n]*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
# The number of a file, a line and a column.
_Location = tuple[str, ...]


def file_numbers(ptx: str, source: str) -> set[str]:
    """The numbers by which a module's directives name the file that is called `source`."""
    return {number for number, path in _FILE.findall(ptx) if PurePath(path).name == source}


def without_library_lines(ptx: str, python: str) -> str:
    """Clear each location in the CuTe DSL's PTX at which the entry's `python` has no call.

    Some releases name only one file, and give their own library's lines as lines of that.
    """
    if len(_FILE.findall(ptx)) != 1:
        return ptx
    starts = set()
    for function in ast.walk(ast.parse(python)):
        if isinstance(function, ast.FunctionDef):
            calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
            # The DSL counts columns from the function's own margin.
            starts |= {(call.lineno, call.col_offset - function.col_offset) for call in calls}

    def cleared(found: re.Match[str]) -> str:
        is_call = (int(found[2]), int(found[3])) in starts
        return found[0] if is_call else f".loc {found[1]} 0 0{found.string[found.end(3) : found.end()]}"

    return _LOCATION.sub(cleared, ptx)


class SourceLines:
    """Finds the lines that led to each instruction of one function."""

    def __init__(self, code: str, files: set[str]) -> None:
        self._offsets = [0]
        self._lines: list[list[int]] = [[]]
        # A directive names only its caller, whose own directive has come before it.
        callers: dict[_Location, list[int]] = {}
        for found in _LOCATION.finditer(code):
            location = found.group(1, 2, 3)
            caller = found.group(4, 5, 6)
            lines = _line_in(files, location)
            lines += callers.get(caller, _line_in(files, caller))
            callers[location] = lines
            self._offsets.append(found.start())
            self._lines.append(lines)

    def at(self, offset: int) -> list[int]:
        """The instruction's own line, and then those of the calls that it was inlined into."""
        directive = bisect.bisect(self._offsets, offset) - 1
        return [line for line in self._lines[directive] if line]


def _line_in(files: set[str], location: _Location) -> list[int]:
    """A list of the location's line, which is empty if the location is in none of these files."""
    file, line, _ = location
    return [int(line)] if file in files else []
