"""Tells from a Python stack whether code is compiling or tuning itself, as opposed to running."""

import re
from collections.abc import Iterable, Iterator
from types import FrameType

_FILES = re.compile(
    r"<frozen importlib|/subprocess\.py|/cpp_extension\.py|/harness/builds/(?!activity)"
    r"|/_dynamo/convert_frame\.py"
    r"|/_inductor/(compile_fx|async_compile|codecache)\.py|/triton/(compiler/compiler|testing)\.py"
)
# Not `compiled` or `compile_wrapper`, which call what was compiled.
_FUNCTIONS = re.compile(r"compil(e|ing)(?!d|_wrapper)|(\b|_|auto)tun(e(?!d)|ing)", re.IGNORECASE)
# Functions in C that build. They have no frame of their own.
_CALLS = {"system", "nvrtcCompileProgram"}


def stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a frame and its callers, from the innermost out."""
    while frame:
        yield frame
        frame = frame.f_back


def is_building(stack: Iterable[FrameType]) -> bool:
    """Whether a stack, given from its innermost frame, is inside a compiler or an autotuner."""
    codes = [frame.f_code for frame in stack]
    if codes and _CALLS.intersection(codes[0].co_names):
        return True
    return any(_FILES.search(code.co_filename) or _FUNCTIONS.search(code.co_name) for code in codes)
