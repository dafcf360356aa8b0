import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.submission.helpers import is_entry
from harness.submission.source import Unreadable, read_source

SOURCE = "# µs, café\ndef custom_kernel(data):\n    return data\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("source") / "entry"

    def read(content):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_source(file)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_way_of_saving_gives_the_same_source(read, encoding, newline):
    assert read(f"submission 12345\n{SOURCE}".replace("\n", newline).encode(encoding)) == f"\n{SOURCE}"


def test_a_declared_encoding_is_used_and_then_corrected(read):
    assert read("# coding: euc-kr\nx = '방향'\n".encode("euc-kr")) == "# coding: utf-8\nx = '방향'\n"


def test_a_markdown_fence_goes_and_line_numbers_stay(read):
    assert read(f"```python\n{SOURCE}```\n") == f"\n{SOURCE}"


def test_a_program_may_hold_a_diff(read):
    source = f'PATCH = """\ndiff --git a/x b/x\n@@ -1,2 +1,2 @@\n"""\n{SOURCE}'
    assert read(source) == source


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("submission 12\n \n", "empty"),
        (b"\x7fELF\x02\x01\x01\x00" + bytes(range(256)), "binary"),
        (bytes(64), "binary"),
        ("#" * (2**20 + 1), "over the limit of 1 MB"),
        ("submission 1\n\n  ⋯ 2 unchanged lines\n- x = 1\n+ x = 2\n", "a diff"),
        ("--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n", "a diff"),
    ],
    ids=["empty", "label", "elf", "zeros", "large", "site diff", "unified diff"],
)
def test_what_is_not_a_program_says_so(read, content, message):
    with pytest.raises(Unreadable, match=message):
        read(content)


@given(st.binary(max_size=200))
def test_any_bytes_are_source_or_are_refused(read, content):
    try:
        source = read(content)
    except Unreadable as error:
        assert str(error).startswith("the file")
    else:
        assert b"\0" not in source.encode()


def test_a_megabyte_of_blank_lines_or_imports_is_read_without_hanging(tmp_path):
    for text in ("\n" * 2**20, "import " * 2**17):
        (file := tmp_path / "entry.py").write_text(text[9:] + "x")
        assert read_source(file).endswith("x") and not is_entry(file)


@pytest.mark.parametrize(
    "reply",
    [
        "```Python\n{code}```",
        "````python\n{code}````\n",
        "~~~py\n{code}~~~\nIt's fast.",
        "Here it is:\n\n```python\n{code}```\n\nRun it:\n```bash\nmake eval\n```\n",
        "<think>\n```python\ndef custom_kernel(draft): ...\n```\n</think>\n```python\n{code}```",
        "Before:\n```python\ndef custom_kernel(old): ...\n```\nAfter:\n```python\n{code}```",
        "```cuda\n__global__ void k() {{}}\n```\n```python\n{code}```\n```python\nprint(1)\n```",
        "It was cut off:\n```python\n{code}",
        "{code}```\nThe prompt opened that fence.",
        "It's easy.</think>\n{code}",
    ],
)
def test_a_models_reply_gives_the_entry_on_the_lines_that_it_had(read, reply):
    text = reply.format(code=SOURCE)
    source = read(text)
    assert source.strip() == SOURCE.strip()
    assert source.split("\n").index("    return data") == text.split("\n").index("    return data")


def test_a_program_may_hold_a_fence(read):
    source = f'HELP = """\n```python\ndef custom_kernel(x): ...\n```\n"""\n{SOURCE}'
    assert read(source) == source


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#include <cuda.h>\n__global__ void k() {}\n", "is C\\+\\+ or CUDA, and an entry is Python"),
        ('{\n "cells": [], "nbformat": 4}', "is a notebook; export it"),
    ],
)
def test_cuda_and_a_notebook_are_named(read, content, message):
    with pytest.raises(Unreadable, match=message):
        read(content)


@pytest.mark.timeout(60)
def test_a_long_line_that_begins_as_a_fence_does_not_hang(read):
    assert read(f"```{'py' * 400_000}`\n```python\n{SOURCE}```").strip() == SOURCE.strip()
