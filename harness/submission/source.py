"""Decodes a file, however it was saved or pasted, into Python source with the same line numbers."""

import codecs
import re
from pathlib import Path

from harness.submission.python_text import defines_entry, parses
from harness.submission.reply import program_in

SIZE_LIMIT_BYTES = 1 << 20

# UTF-32 first: its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CODING = re.compile(r"\A((?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)([-\w.]+)")
_LABEL = re.compile(r"\A(\s*)submission[ \t]+#?\d+[ \t]*$", re.IGNORECASE | re.MULTILINE)
_DIFF = re.compile(
    r"^([^\S\n]*⋯ \d+ unchanged lines?|@@ -\d+(,\d+)? \+\d+|diff --git |[+-] (def|import) )", re.MULTILINE
)
_NOTEBOOK = re.compile(r'\s*\{\s*"(cells|nbformat|metadata)"\s*:')
_CUDA_SOURCE = re.compile(r'^(#[ \t]*include[ \t]*[<"]|(extern "C" |static )?__global__\b)', re.MULTILINE)
_BINARY = re.compile(r"[\x00-\x08]")


class Unreadable(Exception):
    """The file is not a program. The message says what it is instead."""


class NotText(Unreadable):
    """The file is binary, or in an encoding that cannot be told."""


def read_source(path: Path) -> str:
    """Read an entry's main file, or raise Unreadable."""
    return source_from(_read(path))


def read_text(path: Path) -> str:
    """Read a helper file, which may be empty and need not be Python."""
    return _with_utf8_coding(_text_from(_read(path)))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(SIZE_LIMIT_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"the file cannot be read: {error.strerror}") from None


def _text_from(content: bytes) -> str:
    if len(content) > SIZE_LIMIT_BYTES:
        raise Unreadable("the file is over the limit of 1 MB")
    text = _decode(content).replace("\r\n", "\n").replace("\r", "\n")
    if _BINARY.search(text):
        raise NotText("the file is binary, not Python source")
    return text


def source_from(content: bytes) -> str:
    """Decode a file's bytes and take its program out of any pasted label or reply, or raise Unreadable."""
    text = _text_from(content)
    text = _LABEL.sub(r"\1", text)
    text = program_in(text)
    if not text.strip():
        raise Unreadable("the file is empty")
    if _DIFF.search(text) and not parses(text):
        raise Unreadable("the file is a diff, not a program; submit the whole file")
    if _NOTEBOOK.match(text):
        raise Unreadable("the file is a notebook; export it, as by `jupyter nbconvert --to script FILE`")
    if _CUDA_SOURCE.search(text) and not defines_entry(text) and not parses(text):
        raise Unreadable(
            "the file is C++ or CUDA, and an entry is Python. Build it from a Python file beside it, "
            "with `torch.utils.cpp_extension.load`; `make new USING=cuda` writes one to start from"
        )
    return _with_utf8_coding(text)


def _decode(content: bytes) -> str:
    for encoding in _likely_encodings(content):
        try:
            text = content.decode(encoding)
            text.encode()
        except (UnicodeError, LookupError):
            continue
        return text
    raise NotText("the file is binary, or in an encoding that we cannot tell; save it as UTF-8")


def _likely_encodings(content: bytes) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return [encoding]
    # UTF-16 with no mark: source is mostly ASCII, so most of every second byte is zero.
    for encoding, high_bytes in (("utf-16-le", content[1::2]), ("utf-16-be", content[0::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return [encoding]
    declared = _CODING.match(content[:400].decode("latin-1"))
    return ["utf-8", declared[2] if declared else "cp1252"]


def _with_utf8_coding(text: str) -> str:
    """Make a source's coding line say UTF-8, as which it is staged whatever it was saved as."""
    return _CODING.sub(r"\1utf-8", text)
