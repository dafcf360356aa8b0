"""Finding the cause in a failed build's output."""

import re

from harness.text import shorten
from harness.verdict import Failure, Verdict

_ERROR = re.compile(r"\b(error|fatal)\b[^:\n]{0,8}:|undefined reference|cannot find -l", re.IGNORECASE)
# ptxas on an instruction from a newer GPU.
_NEWER_GPU = re.compile(r"(?:Instruction|Feature) '[^\n]*(?:not supported on|requires) \.target[^\n]*")
_FOLDERS = re.compile(r"^(ptxas )?/\S*/")
_ERRORS_SHOWN = 5
# gcc and nvcc follow an error with the source line and a caret.
_CONTEXT_LINES = 2


def build_failure(output: str) -> Failure:
    if found := _NEWER_GPU.search(output):
        return Failure(Verdict.UNSUPPORTED, f"it uses PTX that needs another GPU: {found[0]}")
    lines = output.splitlines()
    errors = [
        i for i, line in enumerate(lines) if _ERROR.search(line) and not line.startswith("Error building")
    ]
    if not errors:
        return Failure(Verdict.BUILD_ERROR, shorten(output, 1500))
    shown = []
    for i in errors[:_ERRORS_SHOWN]:
        shown.append(_FOLDERS.sub("", lines[i]))
        shown += [line for line in lines[i + 1 : i + 1 + _CONTEXT_LINES] if line.startswith(" ")]
    if len(errors) > _ERRORS_SHOWN:
        shown.append(f"... and {len(errors) - _ERRORS_SHOWN} more, in the log")
    return Failure(Verdict.BUILD_ERROR, "the extension did not compile:\n" + "\n".join(shown))
