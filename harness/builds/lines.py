"""From a line of a file that an entry generated to the line of the entry that it came from.

A `#line` directive would do that too, but then an edit to the Python above a kernel would change its source.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

# How far to look, above and below, for lines that tell two candidates apart.
_NEIGHBOURS = 12


def entry_line(generated: Sequence[str], number: int, entry: Sequence[str]) -> int | None:
    """Lines count from 1. None where the entry has nothing like that line or the lines next to it."""
    made, written = [*map(_bare, generated)], [*map(_bare, entry)]
    if not 0 < number <= len(made):
        return None
    around = [
        (step, made[number - 1 + step])
        for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)
        if 0 <= number - 1 + step < len(made)
    ]

    def likeness(at: int) -> float:
        # A long line that is found proves more than a brace does, and a near one more than a far one.
        return sum(
            min(len(line), 20) / (1 + abs(step)) ** 2
            for step, line in around
            if 0 <= at + step < len(written) and _is_in(line, written[at + step])
        )

    best = max(range(len(written)), key=likeness, default=None)
    if best is None:
        return None
    # A line that was filled in from a template is known only by its neighbours, and by its own words.
    words, found = (set(re.findall(r"\w+", text)) for text in (generated[number - 1], entry[best]))
    resembles = _is_in(made[number - 1], written[best]) or 2 * len(words & found) >= len(words) > 0
    return best + 1 if resembles and likeness(best) > 0 else None


def entry_line_of_ptx(ptx: Sequence[str], number: int, entry: Sequence[str]) -> int | None:
    """Of the lines with that opcode, the one that is most like it once registers are left out."""
    statement = "".join(ptx[number - 1 : number])
    opcode = re.search(r"[a-z]\w*(\.[\w:]+)+", statement)

    def common_length(line: str) -> int:
        made, written = (_bare(re.sub(r"%\w+", "%", text)) for text in (statement, line))
        return SequenceMatcher(None, made, written, autojunk=False).find_longest_match().size

    numbers = [at for at, line in enumerate(entry, 1) if opcode and opcode[0] in line]
    return max(numbers, key=lambda at: common_length(entry[at - 1]), default=None)


def _bare(line: str) -> str:
    """Without what indentation, escapes and format strings change."""
    return re.sub(r"([{}%])\1+", r"\1", re.sub(r"[\s\\]", "", line))


def _is_in(made: str, written: str) -> bool:
    """The first and last lines of a string share theirs with Python."""
    return made == written or (made in written and len(made) > 3 and bool(re.search("[\"']", written)))
