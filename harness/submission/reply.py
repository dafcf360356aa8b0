"""Finding the program in a model's reply, which may have prose, thinking and several fenced blocks."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from harness.submission.python_text import defines_entry, parses

# A fence is a short line. On a long one the rest of the pattern would take quadratic time.
_FENCE = re.compile(r"(?!.{200})[ \t]*(?P<marks>`{3,}|~{3,})[ \t]*(?P<language>[^`\s]*)[^`]*")
_END_OF_THINKING = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)
_DEFINES_RUN = re.compile(r"^def run\(", re.MULTILINE)
_PYTHON = ("", "py", "python", "python3", "triton")
# Each may have to be parsed.
_MOST_BLOCKS = 50


class _Block(NamedTuple):
    """Some lines of a reply that may be its program."""

    first_line: int  # counted from 0
    code: str
    language: str = ""


def program_in(reply: str) -> str:
    """The code that defines the entry, on the lines that it had. Text with no such code is left as it is.

    Of several blocks that define one, the last is taken: the others are drafts, or quote the prompt.
    """
    lines = reply.split("\n")
    thinking_ends = [number for number, line in enumerate(lines) if _END_OF_THINKING.search(line)]
    if not (thinking_ends or any(map(_FENCE.fullmatch, lines))) or parses(reply):
        return reply
    answer_start = 0
    if thinking_ends:
        answer_start = thinking_ends[-1]
        lines[answer_start] = _END_OF_THINKING.split(lines[answer_start])[-1]
    blocks = list(_blocks(lines, answer_start))[-_MOST_BLOCKS:]
    defining = [block for block in blocks if defines_entry(block.code) or _DEFINES_RUN.search(block.code)]
    if defining:
        # A last block that is cut off or mistaken is still the answer, unless it is in another language.
        in_python = [block for block in defining if block.language in _PYTHON or parses(block.code)]
        chosen = (in_python or defining)[-1]
    elif len(blocks) == 1:
        chosen = blocks[0]
    else:
        return reply
    return "\n" * chosen.first_line + chosen.code + "\n"


def _blocks(lines: list[str], start: int) -> Iterator[_Block]:
    """Yield what each pair of fences holds. The first fence may be missing, and so may the last."""
    fences = [(number, _FENCE.fullmatch(lines[number])) for number in range(start, len(lines))]
    marked = [(number, fence) for number, fence in fences if fence]
    lead = _block(lines, start, marked[0][0] if marked else len(lines))
    was_opened_in_prompt = not (marked and marked[0][1]["language"]) and defines_entry(lead.code)
    if not marked or (was_opened_in_prompt and parses(lead.code)):
        yield lead
        marked = marked[1:]
    opened: tuple[int, re.Match[str]] | None = None
    for number, fence in marked:
        if opened is None:
            opened = number, fence
        elif fence["marks"].startswith(opened[1]["marks"]) and not fence["language"]:
            yield _block(lines, opened[0] + 1, number, opened[1]["language"])
            opened = None
    if opened:
        yield _block(lines, opened[0] + 1, len(lines), opened[1]["language"])


def _block(lines: list[str], start: int, end: int, language: str = "") -> _Block:
    return _Block(start, textwrap.dedent("\n".join(lines[start:end])), language.lower())
