"""Which failed compilations need not be tried again: with torch's real headers, or in a later run."""

import re
from collections.abc import Callable
from pathlib import Path

# An error at a line of a source, as gcc or nvcc's front ends report it.
_ERROR = re.compile(r"^\S[^\n]*?(?:\(\d+\)|:\d+:\d+): error(?: #\S+)?: (.*)", re.MULTILINE)
_UNKNOWN_NAME = re.compile(
    r"(?:identifier |.* has no member (?:named )?|(?=.\w+. (was not declared|is not a member)))"
    r"[\"'‘](?P<name>\w+)[\"'’]"
)
# A class has the same members whichever headers are read, unless they specialise its template.
_NO_SUCH_MEMBER = re.compile(r'class "[^"<]+" has no member "')
# Only as nvcc words it. gcc reports some unknown types as bad syntax.
_BAD_SYNTAX = re.compile(r'expected a "|unrecognized token')
_DEFINED_TWICE = re.compile(r"redefinition of|.* has already been defined")
_OF_THE_MACHINE = re.compile(r"status -|status 1[23]\d|Killed|out of memory|No space left|internal compiler")


def is_fault_of(source: Path, output: str) -> bool:
    """Whether a failed command's output shows that this source would fail again."""
    command = output.partition("\n")[0]
    return str(source) in command and bool(_ERROR.search(output)) and not _OF_THE_MACHINE.search(output)


def certain_part(output: str, library_code: Callable[[], str], missed_macros: Callable[[], bool]) -> str:
    """Cut the output of a build with slim headers before the first error that the real ones might cure.

    They cannot cure a name that they never mention, one that is defined twice, or a member that a class
    lacks. They can cure bad syntax only if the source has `missed_macros`, which the slim ones left out.
    `library_code` gives their text, with their macros. Returns "" if even the first error is in doubt.
    """
    for number, error in enumerate(_ERROR.finditer(output)):
        unknown = _UNKNOWN_NAME.match(error[1])
        is_nowhere = unknown is not None and not re.search(rf"\b{unknown['name']}\b", library_code())
        is_bad_syntax = bool(_BAD_SYNTAX.match(error[1])) and not missed_macros()
        is_incurable = _DEFINED_TWICE.match(error[1]) or _NO_SUCH_MEMBER.match(error[1])
        if not (is_nowhere or is_bad_syntax or is_incurable):
            return output[: error.start()] if number else ""
    return output if _ERROR.search(output) else ""
