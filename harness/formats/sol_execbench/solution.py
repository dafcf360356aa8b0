"""A solution of SOL-ExecBench or flashinfer-trace, turned from JSON into an entry of several files."""

import pprint
import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

# Its files lie here, so that none can collide with the task's.
_FOLDER = "solution"
_LOOKS_LIKE_JSON = re.compile(r'(?:[ \t]*(?:(?://|#).*)?\n)*[ \t]*\{\s*"\w+"\s*:')


class Solution(NamedTuple):
    """A solution's name and author, and its files as those of an entry."""

    name: str
    author: str
    main: str  # the text of a main file that only says how to load the others
    helpers: dict[str, str]


def solution_in(
    text: str,
    check_files: Callable[[Mapping[str, str]], None],
    read_beside: Callable[[str], str | None] | None = None,
) -> Solution | None:
    """Read a solution, or return None if the text is not JSON and so may be Python.

    `check_files` is given the solution's files, and may raise. JSON that is no solution raises ValueError.
    `read_beside` gives the text of a source that the JSON leaves empty, or None if there is no such file.
    """
    if not _LOOKS_LIKE_JSON.match(text):
        return None
    # Imported late, since most entries are Python and need not wait for these models.
    from harness.formats.sol_execbench import models

    try:
        given = models.parse(models.SolutionFile, text)
    except ValueError as error:
        raise ValueError(f"the file is JSON, but no solution: {error}") from None
    helpers = {_staged_path(source.path): source.content or "" for source in given.sources}
    check_files(helpers)  # so that no unsafe path is read
    for source in given.sources:
        content = source.content
        if not content and read_beside:
            content = read_beside(source.path) or content
        if content is None:
            raise ValueError(f"its source {source.path} has no `content`, and does not lie beside it")
        helpers[_staged_path(source.path)] = content.replace("\r\n", "\n")
        check_files(helpers)
    file, _, function = given.spec.entry_point.rpartition("::")
    entry_file = _staged_path(file)
    if entry_file not in helpers:
        raise ValueError(f"its `entry_point` names {file}, which is not among its `sources`")
    spec: dict[str, object] = {
        "file": entry_file,
        "function": function,
        "passes_outputs": given.spec.destination_passing_style,
    }
    if not entry_file.endswith(".py"):
        usual_binding = "tvm-ffi" if given.spec.language else "torch"
        spec["binding"] = given.spec.binding or usual_binding
        options = given.spec.compile_options or models.CompileOptions(cuda_cflags=[])
        spec["cpp_extension"] = options.model_dump()
    return Solution(given.name, given.author, f"SOLUTION = {pprint.pformat(spec)}\n", helpers)


def _staged_path(path: str) -> str:
    return f"{_FOLDER}/{PurePosixPath(path)}"
