"""Maps a line of a generated source file back to the line of the entry that it came from.

A `#line` directive would do that too, but then an edit to the Python above a kernel would change its source.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

# How far to look, above and below, for lines that tell two candidates apart.
_NEIGHBOURS = 12


def entry_line(generated: Sequence[str], number: int, entry: Sequence[str]) -> int | None:
    """Find the line of `entry` that became line `number` of `generated`.

    Lines count from 1. Return None if the entry has nothing like that line or the lines next to it.
    """
    built = [_normalised(line) for line in generated]
    original = [_normalised(line) for line in entry]
    if not 0 < number <= len(built):
        return None
    around = [
        (step, built[number - 1 + step])
        for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)
        if 0 <= number - 1 + step < len(built)
    ]

    def similarity(at: int) -> float:
        # A long matching line counts for more than a brace, and a near one for more than a far one.
        return sum(
            min(len(line), 20) / (1 + abs(step)) ** 2
            for step, line in around
            if 0 <= at + step < len(original) and _is_in(line, original[at + step])
        )

    best = max(range(len(original)), key=similarity, default=None)
    if best is None:
        return None
    # A line that was filled in from a template is known only by its neighbours, and by its own words.
    generated_words = set(re.findall(r"\w+", generated[number - 1]))
    shared_words = generated_words.intersection(re.findall(r"\w+", entry[best]))
    shares_half_its_words = bool(generated_words) and 2 * len(shared_words) >= len(generated_words)
    resembles = _is_in(built[number - 1], original[best]) or shares_half_its_words
    return best + 1 if resembles and similarity(best) > 0 else None


def entry_line_of_ptx(ptx: Sequence[str], number: int, entry: Sequence[str]) -> int | None:
    """Find the line of `entry` that became line `number` of `ptx`.

    It is the most similar line with the same opcode, ignoring register names.
    """
    statement = "".join(ptx[number - 1 : number])
    opcode = re.search(r"[a-z]\w*(\.[\w:]+)+", statement)

    def common_length(line: str) -> int:
        built = _without_register_names(statement)
        original = _without_register_names(line)
        return SequenceMatcher(None, built, original, autojunk=False).find_longest_match().size

    numbers = [at for at, line in enumerate(entry, 1) if opcode and opcode[0] in line]
    return max(numbers, key=lambda at: common_length(entry[at - 1]), default=None)


def _without_register_names(line: str) -> str:
    return _normalised(re.sub(r"%\w+", "%", line))


def _normalised(line: str) -> str:
    """Remove whatever indentation, escapes and format strings can change in a line."""
    return re.sub(r"([{}%])\1+", r"\1", re.sub(r"[\s\\]", "", line))


def _is_in(built: str, original: str) -> bool:
    """Whether a generated line matches a line of the entry.

    A substring counts, since a string literal's first and last lines also hold Python code.
    """
    if built == original:
        return True
    has_quote = '"' in original or "'" in original
    return has_quote and len(built) > 3 and built in original
