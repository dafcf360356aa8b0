"""Where an instruction stands in its source file, from the `.loc` directives of its PTX."""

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
