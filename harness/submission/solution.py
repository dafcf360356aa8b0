"""A solution of SOL-ExecBench or flashinfer-trace, turned from JSON into an entry of several files."""

import pprint
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.model import bundle
from harness.submission.helpers import require_within_limits
from harness.submission.source import Unreadable

# Its files lie here, so that none can collide with the task's.
_FOLDER = "solution"
_LOOKS_LIKE_ONE = re.compile(r'(?:[ \t]*(?:(?://|#).*)?\n)*[ \t]*\{\s*"\w+"\s*:')


class Solution(NamedTuple):
    """A solution's name and author, and its source, whose main file only says how to load the others."""

    name: str
    author: str
    source: str


def solution_in(text: str) -> Solution | None:
    """None if the text is not JSON, and so may be Python."""
    if not _LOOKS_LIKE_ONE.match(text):
        return None
    from harness.formats import trace_models as models  # pydantic is slow to import

    try:
        given = models.parse(models.Solution, text)
    except ValueError as error:
        raise Unreadable(f"the file is JSON, but no solution: {error}") from None
    file, _, function = given.spec.entry_point.rpartition("::")
    files = {f"{_FOLDER}/{PurePosixPath(it.path)}": it.content.replace("\r\n", "\n") for it in given.sources}
    require_within_limits(files)
    if (main := f"{_FOLDER}/{PurePosixPath(file)}") not in files:
        raise Unreadable(f"its `entry_point` names {file}, which is not among its `sources`")
    spec: dict[str, object] = {"file": main, "function": function}
    spec["passes_outputs"] = given.spec.destination_passing_style
    if not main.endswith(".py"):
        spec["binding"] = given.spec.binding or ("tvm-ffi" if given.spec.language else "torch")
        spec["cpp_extension"] = (given.spec.compile_options or models.CompileOptions()).model_dump()
    return Solution(given.name, given.author, bundle.join(f"SOLUTION = {pprint.pformat(spec)}\n", files))
