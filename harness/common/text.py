"""Helpers for displaying text: escaping untrusted strings, shortening, plurals and lists."""

import re
import unicodedata
from collections.abc import Sequence

# Controls, invisible formatting such as bidi overrides, lone surrogates, and line separators.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Persian and Indic words and many emoji are spelled with these two joiners.
_JOINERS = "\u200c\u200d"
# The letters that have no accent to take off, and apostrophes, which part no words.
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "'": "", "’": "", "ʼ": ""})


def printable(text: str, keep: str = "") -> str:
    """Escape whatever a terminal would act on, as in `\\x1b`, except for the characters in `keep`."""
    if text.isprintable():
        return text
    pieces = []
    for character in text:
        is_unprintable = unicodedata.category(character) in _UNPRINTABLE
        if is_unprintable and character not in keep + _JOINERS:
            pieces.append(character.encode("unicode_escape").decode())
        else:
            pieces.append(character)
    return "".join(pieces)


def shorten(text: str, limit: int) -> str:
    """Cut the middle out of a long text: a log or a traceback says most at its two ends."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 call" or "2 calls"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """Join the first `most` names with commas, and count the rest."""
    shown = ", ".join(names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"


def searchable(text: str) -> str:
    """Text as people type it to find something: in lower case, with no accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN_LETTERS)
    return re.sub(r"[\W_]+", " ", "".join(it for it in letters if not unicodedata.combining(it))).strip()
