"""Where an instruction stands in its source file, from the `.loc` directives of its PTX."""

import bisect
import re
from pathlib import PurePath

_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_LOCATION = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:[^\n]*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
# The number of a file, a line and a column.
_Place = tuple[str, ...]


def file_numbers(ptx: str, source: str) -> set[str]:
    """The numbers by which a module's directives name the file that is called `source`."""
    return {number for number, path in _FILE.findall(ptx) if PurePath(path).name == source}


class SourceLines:
    """Finds the lines that led to each instruction of one function."""

    def __init__(self, code: str, files: set[str]) -> None:
        self._offsets, self._lines = [0], [list[int]()]
        # A directive names only its caller, whose own directive has come before it.
        callers: dict[_Place, list[int]] = {}
        for found in _LOCATION.finditer(code):
            place, caller = found.group(1, 2, 3), found.group(4, 5, 6)
            lines = [int(place[1])] if place[0] in files else []
            lines += callers.get(caller, [int(caller[1])] if caller[0] in files else [])
            callers[place] = lines
            self._offsets.append(found.start())
            self._lines.append(lines)

    def at(self, offset: int) -> list[int]:
        """The instruction's own line, and then those of the calls that it was inlined into."""
        return [line for line in self._lines[bisect.bisect(self._offsets, offset) - 1] if line]
