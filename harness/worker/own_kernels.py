"""Which of a call's kernels were built by the entry. docs/kernelbench.md says how far that holds."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from torch.autograd import profiler

from harness.transport.channel import Message

_HARNESS_PREFIX = "kernelrank_"
_CUTE_DSL = "kernel_cutlass_"
_BRACKETS = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_MAPPED_FILE = re.compile(r"^[^/\n]*(/.*)", re.MULTILINE)
_LONGEST_NAME = 80


class EntryCode:
    """An entry's source, and the libraries that it has compiled and loaded."""

    def __init__(self, source: str, libraries: Iterable[bytes]) -> None:
        self._words = set(re.findall(r"\w+", source))
        self._libraries = [*libraries]
        self._functions = set(re.findall(r"\bdef\s+(\w+)", source))

    @classmethod
    def loaded(cls, source: str, folder: Path) -> "EntryCode":
        """Collect the code of this process's entry, which can write only under `folder`."""
        regions = os.fsdecode(Path("/proc/self/maps").read_bytes())
        mapped = map(Path, {*_MAPPED_FILE.findall(regions)})
        return cls(source, (it.read_bytes() for it in mapped if it.is_relative_to(folder) and it.is_file()))

    def has(self, kernel: str) -> bool:
        """Whether the entry defines the kernel of this name, as the profiler gives it."""
        if kernel.startswith("_Z"):  # a name of over 1,024 characters, as CUTLASS makes, stays mangled
            return any(kernel.encode() in library for library in self._libraries)
        parts = qualified_name(kernel).split("::")
        symbol = "".join(f"{len(part)}{part}" for part in parts).encode()
        if any(symbol in library for library in self._libraries):
            return True
        if kernel.startswith(_CUTE_DSL):  # then comes the function's name, and then its arguments
            return any(f"{kernel}_".startswith(f"{_CUTE_DSL}{name}_") for name in self._functions)
        if "tilelang" in self._words and parts[0].removesuffix("_kernel") in self._functions:
            return True
        # `at` is PyTorch's namespace, and a word of every extension.
        return parts[0] != "at" and self._words.issuperset(parts)


def qualified_name(kernel: str) -> str:
    """A kernel's name and namespaces, without its type, template arguments and parameters."""
    name = kernel.replace("(anonymous namespace)::", "")
    count = 1
    while count:
        name, count = _BRACKETS.subn("", name)
    return name.strip() if name.startswith("Mem") else name.strip().rpartition(" ")[2]


def kernel_times(call: Callable[[], object], code: Callable[[], EntryCode]) -> Message | None:
    """Trace a call, and divide its GPU time between the entry and others. None if CUPTI saw nothing."""
    trace = None
    with ExitStack() as tracing:
        with suppress(RuntimeError):  # as when another profiler is at work
            trace = tracing.enter_context(profiler.profile(use_device="cuda", use_kineto=True))
        call()
    times_us = Counter[str]()
    of_operators = set[str]()
    events = trace.function_events if trace else ()
    for event in events:
        if event.device_type.name == "CUDA" and not event.is_user_annotation:
            times_us[event.name] += event.time_range.elapsed_us()
        elif event.name.startswith("aten::"):
            of_operators.update(kernel.name for kernel in event.kernels)
    if not times_us:  # not even the stopwatch's own
        return None
    entry = code()
    of_call = {name: us for name, us in times_us.items() if not name.startswith(_HARNESS_PREFIX)}
    others = {name: us for name, us in of_call.items() if name in of_operators or not entry.has(name)}
    return {
        "own_us": float(sum(us for name, us in of_call.items() if name not in others)),
        "other_us": float(sum(others.values())),
        "longest_other": qualified_name(max(others, key=others.__getitem__, default=""))[:_LONGEST_NAME],
    }
