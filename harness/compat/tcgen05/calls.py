"""Writing the PTX that calls a function of the runtime."""

import re
from collections.abc import Collection, Sequence

from harness.compat.instructions import Instruction

# Local memory, through which a function hands the runtime what does not fit in arguments.
BUFFER = "__kr_buffer"
BUFFER_DECLARATION = f".local .align 16 .b32 {BUFFER}[128];"
_NAME_AND_OFFSET = re.compile(r"([%$A-Za-z_][\w$]*)\s*([+-].*)?")


def note_active_lanes(register: str) -> list[str]:
    """The steps that put the mask of the lanes that are together in a register, for `bar.warp.sync`.

    ptxas takes an active mask to be the same in all lanes. Where two groups of lanes meet after noting
    theirs, it may then let a part of one go on, and the rest would wait for ever. Adding each lane's own bit
    changes no mask, and makes ptxas compare them.
    """
    return [
        ".reg .b32 __kr_own_lane",
        "mov.u32 __kr_own_lane, %lanemask_eq",
        f"activemask.b32 {register}",
        f"or.b32 {register}, {register}, __kr_own_lane",
    ]


class Call:
    """Collects the steps that take one instruction's place."""

    def __init__(self, variables: Collection[str] = (), mma_kinds: Sequence[str] = ()) -> None:
        """Take the module's `variables`, which name addresses and not registers, and its kinds of MMA."""
        self._variables = variables
        self.mma_kinds = mma_kinds
        self._widths: dict[str, int] = {}
        self.steps: list[str] = []

    def word(self, operand: str | int, bits: int = 32) -> str:
        """A register with the operand, or with the address if it is in brackets.

        Of a generic address in shared memory, the low 32 bits are the address within the cluster.
        """
        return self._read(str(operand).strip("[] "), 32, bits)

    def double_word(self, operand: str) -> str:
        return self._read(operand.strip("[] "), 64, 64)

    def truth(self, predicate: str) -> str:
        """A register with 1 if the predicate holds, and otherwise 0."""
        register = self.register(32)
        self.steps.append(f"selp.b32 {register}, 1, 0, {predicate}")
        return register

    def buffer(self, registers: Sequence[str] = ()) -> str:
        """Store these in the buffer, one after another, and return a register that points to it."""
        offset = 0
        for register in registers:
            bits = self._widths.get(register, 32)
            self.steps.append(f"st.local.b{bits} [{BUFFER}+{offset}], {register}")
            offset += bits // 8
        pointer = self.register(64)
        self.steps.append(f"cvta.local.u64 {pointer}, {BUFFER}")
        return pointer

    def call(self, function: str, *arguments: str | int, result: str | None = None) -> None:
        """Call a function with registers of this call, or with 32-bit integers."""
        names = [f"__kr_argument{index}" for index in range(len(arguments))]
        for name, argument in zip(names, arguments, strict=True):
            bits = self._widths.get(str(argument), 32)
            self.steps.append(f".param .b{bits} {name}")
            self.steps.append(f"st.param.b{bits} [{name}], {argument}")
        if result is None:
            self.steps.append(f"call {function}, ({', '.join(names)})")
            return
        self.steps.append(".param .b32 __kr_result")
        self.steps.append(f"call (__kr_result), {function}, ({', '.join(names)})")
        self.steps.append(f"ld.param.b32 {result}, [__kr_result]")

    def register(self, bits: int) -> str:
        name = f"__kr_register{len(self._widths)}"
        self._widths[name] = bits
        self.steps.append(f".reg .b{bits} {name}")
        return name

    def under_guard(self, guard: str, rejoins: bool = False) -> list[str]:
        """The steps, skipped where the guard is false. With `rejoins`, the lanes that skip them wait."""
        if not guard:
            return self.steps
        opposite = guard.replace("!", "") if "!" in guard else guard.replace("@", "@!")
        steps = [f"{opposite} bra __kr_skipped", *self.steps, "__kr_skipped:"]
        if not rejoins:
            return steps
        return [".reg .b32 __kr_lanes", *note_active_lanes("__kr_lanes"), *steps, "bar.warp.sync __kr_lanes"]

    def _read(self, text: str, bits: int, source_bits: int) -> str:
        register = self.register(bits)
        found = _NAME_AND_OFFSET.fullmatch(text)
        if not found or found[1] in self._variables:
            self.steps.append(f"mov.u{bits} {register}, {text}")
            return register
        source, offset = found.groups()
        # Unlike mov, cvt takes a register that is wider than its type.
        self.steps.append(f"cvt.u{bits}.u{source_bits} {register}, {source}")
        if offset:
            self.steps.append(f"add.s{bits} {register}, {register}, 0{offset}")
        return register


def unguarded(instruction: Instruction, without: str = "") -> str:
    """The instruction as it was, less its guard and the modifiers that match `without`."""
    return f"{instruction.opcode(without)} {', '.join(instruction.operands)}"
