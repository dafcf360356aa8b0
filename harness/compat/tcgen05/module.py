"""Turning a whole PTX module for a B200 into one for Hopper, with the runtime inside it."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from harness.compat import ptx as exact
from harness.compat.instructions import Instruction, block, rewrite, without_comments
from harness.compat.targets import HOPPER
from harness.compat.tcgen05.calls import BUFFER, BUFFER_DECLARATION, Call
from harness.compat.tcgen05.lowering import BULK_STORE, NAMES, lowering_of
from harness.compat.tcgen05.rejoining import issues_work, with_rejoining
from harness.compat.tcgen05.sites import SourceLines, file_numbers

_HEADER = re.compile(
    r"(?:\.(?:visible|weak)\s+)?\.(entry|func)\b\s*(?:\([^()]*\)\s*)?([\w$]+)[^{;]*([{;]|\Z)"
)
_BRACE = re.compile("[{}]")
_END_OF_PREAMBLE = re.compile(r"\.address_size\s+64")
_EXIT = re.compile(r"(?<=[;{}:\n])[ \t]*(?P<guard>@\s*!?\s*[\w%$]+\s+)?(?P<name>ret|exit)(\.uni)?\s*;")
# A block of 1,024 threads can have this many each, so any launch allows them.
_SAFE_REGISTERS = 64
_STORES = ("st", "stmatrix")
# Hopper has these. The runtime is only told of them, and only in a kernel that has tensor memory.
_FOLLOWED = ("mbarrier", "barrier", "bar", *_STORES)


@dataclass
class Lowered:
    """A module for Hopper, and what was done to it."""

    ptx: str = ""
    counts: Counter[str] = field(default_factory=Counter)  # of the instructions that have exact equivalents
    # For each number by which the runtime may report a fault: an instruction, and its lines in the source.
    sites: dict[str, tuple[str, list[int]]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Function:
    """A kernel or a device function, with its offsets in the module's text."""

    is_kernel: bool
    name: str
    start: int
    body_start: int  # after the brace
    end: int


def lower(ptx: str, runtime: str, source: str, registers: Mapping[str, int]) -> Lowered:
    """Lower a module that assembles for a B200. Raises NotEmulated.

    `source` names the file whose lines faults should give. `registers` is what each kernel takes on a B200.
    """
    return _Module(ptx, source).lower(runtime, registers)


class _Module:
    """One PTX module while it is being lowered."""

    def __init__(self, ptx: str, source: str) -> None:
        self._code, counts = exact.lower(ptx)
        self._lowered = Lowered(counts=counts)
        self._files = file_numbers(self._code, source)
        self._variables = set(re.findall(r"\.shared\s[^;\[]*?([\w$]+)\s*[\[;]", self._code))
        self._mma_kinds = sorted(set(re.findall(r"tcgen05\.mma[^;]*?\.kind::(\w+)", self._code)))
        self._has_bulk_store = re.search(BULK_STORE, self._code) is not None
        self._first_site = zlib.crc32(ptx.encode()) & 0x7FFF0000  # so that two modules' sites differ

    def lower(self, runtime: str, registers: Mapping[str, int]) -> Lowered:
        code = self._code
        functions = list(_functions(code))
        helpers_call_runtime = any(
            re.search(r"tcgen05\.|mbarrier\.t", code[f.body_start : f.end])
            for f in functions
            if not f.is_kernel
        )
        pieces = []
        done = 0
        for function in functions:
            header = code[function.start : function.body_start - 1]
            body = code[function.body_start : function.end]
            may_reach_runtime = helpers_call_runtime and re.search(r"\bcall\b", body) is not None
            has_memory = "tcgen05." in body or may_reach_runtime or not function.is_kernel
            body = self._lower_body(body, function.is_kernel, has_memory)
            if function.is_kernel and not re.search(r"\.(maxntid|reqntid|maxnreg)\b", header):
                # Without a limit, the runtime's registers could make the block too large to launch.
                header += f".maxnreg {max(_SAFE_REGISTERS, registers.get(function.name, 0))} "
            pieces += [code[done : function.start], header, "{", body]
            done = function.end
        self._lowered.ptx = _with_runtime("".join([*pieces, code[done:]]), runtime)
        return self._lowered

    def _lower_body(self, body: str, is_kernel: bool, has_memory: bool) -> str:
        if has_memory:
            body = with_rejoining(body)
        lines = SourceLines(body, self._files)

        def steps_for(instruction: Instruction) -> list[str] | None:
            lowering = lowering_of(instruction)
            if lowering is None or (instruction.name in _FOLLOWED and not has_memory):
                return None
            if instruction.name in _STORES and not self._has_bulk_store:
                return None
            name = _name_in_messages(instruction)
            call = Call(self._variables, self._mma_kinds)
            lowering(instruction, call, self._site(name, lines.at(instruction.offset)))
            return call.under_guard(instruction.guard, rejoins=issues_work(instruction.opcode()))

        def with_leave(found: re.Match[str]) -> str:
            if found["name"] == "ret" and not is_kernel:
                return found[0]
            call = Call()
            call.call("kr_leave")
            call.steps.append(found["name"])
            return block(call.under_guard((found["guard"] or "").strip()))

        body = rewrite(body, NAMES, steps_for)
        if has_memory:
            body = _EXIT.sub(with_leave, body)
        if has_memory and is_kernel:
            call = Call()
            call.call("kr_enter", self._site("the kernel", []))
            body = block(call.steps) + body
        return BUFFER_DECLARATION + body if BUFFER in body else body

    def _site(self, name: str, lines: list[int]) -> int:
        site = self._first_site + len(self._lowered.sites)
        self._lowered.sites[str(site)] = name, lines
        return site


def _name_in_messages(instruction: Instruction) -> str:
    if instruction.name == "cp":
        return instruction.opcode(without="(?!(reduce|async|bulk|tensor)$).*")
    return ".".join([instruction.name, *instruction.modifiers[:1]])


def _functions(code: str) -> Iterator[_Function]:
    end = 0
    while True:
        header = _HEADER.search(code, end)
        if not header:
            return
        end = header.end()
        if header[3] != "{":  # only a declaration
            continue
        depth = 1
        for brace in _BRACE.finditer(code, header.end()):
            depth += 1 if brace[0] == "{" else -1
            end = brace.end()
            if not depth:
                break
        yield _Function(header[1] == "entry", header[2], header.start(), header.end(), end)


def _with_runtime(code: str, runtime: str) -> str:
    """Retarget a module, and add those of the runtime's functions that it can reach."""
    runtime = without_comments(runtime)
    version = re.findall(r"\.version\s+\S+", runtime)[0]
    rest = _END_OF_PREAMBLE.split(runtime, 1)[1]
    functions = [*_functions(rest)]
    kept: list[str] = []
    # Each is defined before any that calls it.
    for function in reversed(functions):
        if any(f" {function.name}," in text for text in (code, *kept)):
            kept.append(re.sub(r"\s+", " ", rest[function.start : function.end]))
    variables = rest[: functions[0].start] if kept else ""
    # On one line, so that the module's own keep their numbers.
    added = " ".join([*variables.split(), *reversed(kept)]).replace(".visible ", "")
    code = re.sub(r"\.version\s+\S+", version, code, count=1)
    code = re.sub(r"\.target\s+sm_\w+", f".target {HOPPER}", code, count=1)
    return _END_OF_PREAMBLE.sub(lambda found: f"{found[0]} {added}", code, count=1)
