"""What each of Blackwell's instructions becomes: mostly a call of the runtime, and sometimes nothing.

The PTX has been assembled for a B200 first, so every instruction is known to be well formed.
"""

import re
from collections.abc import Callable

from harness.compat.features import DATA_CENTRE
from harness.compat.instructions import Instruction, elements_of
from harness.compat.tcgen05.calls import BUFFER, Call, unguarded

NAMES = "tcgen05|clusterlaunchcontrol|cp|mbarrier|prefetch|setmaxnreg|tensormap"
# Writes the steps for an instruction. The number is its site, by which the runtime reports a fault.
Lowering = Callable[[Instruction, Call, int], None]

_NO_MULTICAST = 0xFFFFFFFF
# In the order of the runtime's `Shape` and `Spread`.
_SHAPES = ("32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2")
_SPREADS = ("128x...b", "4x256b", "warpx4", "warpx2::02_13", "warpx2::01_23")
_LEFT_OUT = re.compile(
    r"tcgen05\.(mma.*?\.(sp|ws|ashift)|ld.*?\.red)\b"
    r"|cp\.async\.bulk\.tensor(?=.*cta_group::2).*?\.(im2col|tile::gather4)"
)


class NotEmulated(Exception):
    """The entry uses an instruction that has no lowering. The message names it."""

    @property
    def reason(self) -> str:
        return f"it uses {self}, which is not emulated, so it needs {DATA_CENTRE}"


def lowering_of(instruction: Instruction) -> Lowering | None:
    """Choose how to lower an instruction. None means that Hopper runs it as it is."""
    opcode = instruction.opcode()
    if found := _LEFT_OUT.match(opcode):
        raise NotEmulated(f"`{found[0]}`")
    return next((lowering for pattern, lowering in _LOWERINGS if re.match(pattern, opcode)), None)


def _group_size(instruction: Instruction) -> int:
    return 2 if "cta_group::2" in instruction.modifiers else 1


def _position(instruction: Instruction, patterns: tuple[str, ...]) -> int:
    """Which of these modifiers the instruction has."""
    matches = (any(re.fullmatch(pattern, m) for m in instruction.modifiers) for pattern in patterns)
    return [*matches].index(True)


def _cta_mask(instruction: Instruction, call: Call, index: int) -> str | int:
    multicast = "multicast::cluster" in instruction.modifiers
    return call.word(instruction.operands[index], bits=16) if multicast else _NO_MULTICAST


def _nothing(instruction: Instruction, call: Call, site: int) -> None:
    """For fences and waits, since all is done at once; for hints; and for `setmaxnreg`.

    That last could leave the runtime too few registers.
    """


def _alloc_or_dealloc(instruction: Instruction, call: Call, site: int) -> None:
    call.call(f"kr_{instruction.modifiers[0]}", *map(call.word, instruction.operands), site)


def _relinquish(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_relinquish_alloc_permit")


def _load_or_store(instruction: Instruction, call: Call, site: int) -> None:
    is_load = instruction.modifiers[0] == "ld"
    operands = [*instruction.operands]
    registers = elements_of(operands.pop(0 if is_load else -1))
    address, half_offset = map(call.word, [*operands, "0"][:2])
    packed = int(bool({"pack::16b", "unpack::16b"} & {*instruction.modifiers}))
    values, shape = call.buffer(() if is_load else registers), _position(instruction, _SHAPES)
    function = "kr_ld" if is_load else "kr_st"
    call.call(function, values, len(registers), address, shape, packed, half_offset, site)
    for index, register in enumerate(registers if is_load else ()):
        if register != "_":
            call.steps.append(f"ld.local.b32 {register}, [{BUFFER}+{4 * index}]")


def _copy(instruction: Instruction, call: Call, site: int) -> None:
    opcode, (address, descriptor) = instruction.opcode(), instruction.operands
    chunks = 2 if "x256b" in opcode else 1
    value_bits = 4 if "b4x16_p64" in opcode else 6 if "b6x16_p32" in opcode else 8
    where = _group_size(instruction), call.word(address), call.double_word(descriptor)
    call.call("kr_cp", *where, _position(instruction, _SPREADS), chunks, value_bits, site)


def _shift(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_shift", _group_size(instruction), call.word(instruction.operands[0]), site)


def _mma(instruction: Instruction, call: Call, site: int) -> None:
    modifiers, (d, a, b, descriptor, *rest) = instruction.modifiers, instruction.operands
    kind = next(modifier.removeprefix("kind::") for modifier in modifiers if modifier.startswith("kind::"))
    scales = [rest.pop(0), rest.pop(0)] if rest[0].startswith("[") else ["0", "0"]
    disabled_lanes = elements_of(rest.pop(0)) if rest[0].startswith("{") else []
    accumulates, d_shift = [*rest, "0"][:2]
    scale_count = 4 if {"block16", "scale_vec::4X"} & {*modifiers} else 1 if kind == "mxf8f6f4" else 2
    a_in_tensor_memory = a.startswith("[")
    # The runtime's `MmaOperands`, field by field.
    fields = [
        *((call.word(a), call.word(0)) if a_in_tensor_memory else (call.double_word(a),)),
        call.double_word(b),
        *map(call.word, (_group_size(instruction), int(a_in_tensor_memory))),
        *map(call.word, (d, descriptor)),
        call.truth(accumulates),
        *map(call.word, (d_shift, *scales)),
        call.word(scale_count),
        *map(call.word, [*disabled_lanes, *"0" * 8][:8]),
    ]
    call.call(f"kr_mma_{kind}", call.buffer(fields), site)


def _commit(instruction: Instruction, call: Call, site: int) -> None:
    barrier = call.word(instruction.operands[0])
    call.call("kr_commit", _group_size(instruction), barrier, _cta_mask(instruction, call, 1), site)


def _barrier_wait(instruction: Instruction, call: Call, site: int) -> None:
    """A `try_wait` becomes a `test_wait`, which does not sleep, so that its thread can help with an MMA."""
    is_over, barrier, phase = instruction.operands[:3]
    call.steps.append(
        f"{instruction.opcode().replace('try_wait', 'test_wait')} {is_over}, {barrier}, {phase}"
    )
    for kind in call.mma_kinds:
        call.steps.append(
            f"{{ .param .b32 __kr_helped; @!{is_over} call (__kr_helped), kr_help_{kind}, (); }}"
        )
    call.call("kr_waited", call.word(barrier), call.truth(is_over), site)


def _tensor_copy(instruction: Instruction, call: Call, site: int) -> None:
    """Offer a tiled copy to the runtime, and give it to Hopper's engine if the runtime declines."""
    operands, native = instruction.operands, unguarded(instruction, without="cta_group::.")
    if re.search("im2col|tile::", instruction.opcode()):
        call.steps.append(native)
        return
    is_load = "{" in operands[1]
    address, _, corner = operands[1 if is_load else 0].strip("[] ").partition(",")
    box = call.double_word(address), call.buffer([*map(call.word, elements_of(corner))])
    done = call.register(32)
    if is_load:
        signal = call.word(operands[2]), _cta_mask(instruction, call, 3), _group_size(instruction)
        call.call("kr_tensor_load", *box, call.word(operands[0]), *signal, site, result=done)
    else:
        is_plain = int("reduce" not in instruction.modifiers)
        call.call("kr_tensor_store", *box, call.word(operands[1]), is_plain, site, result=done)
    call.steps += [".reg .pred __kr_declined", f"setp.eq.u32 __kr_declined, {done}, 0"]
    call.steps.append(f"@__kr_declined {native}")


def _replace_format(instruction: Instruction, call: Call, site: int) -> None:
    """Write one of Blackwell's values into a tensor map. runtime/tensor_map_fields.h has the fields."""
    address, value = instruction.operands[0].replace("]", "+8]"), int(instruction.operands[1].rstrip("U"), 0)
    space = "".join(
        f".{modifier}" for modifier in instruction.modifiers if modifier in ("global", "shared::cta")
    )
    if "elemtype" in instruction.modifiers and value < 13:
        call.steps.append(unguarded(instruction))
        return
    value, first_bit, bits = (value - 2, 7, 4) if "elemtype" in instruction.modifiers else (value, 19, 2)
    word = call.register(32)
    call.steps += [
        f"ld{space}.b32 {word}, {address}",
        f"bfi.b32 {word}, {value}, {word}, {first_bit}, {bits}",
    ]
    call.steps.append(f"st{space}.b32 {address}, {word}")


def _try_cancel(instruction: Instruction, call: Call, site: int) -> None:
    to_all = int("multicast::cluster::all" in instruction.modifiers)
    call.call("kr_try_cancel", *map(call.word, instruction.operands), to_all)


def _query_cancel(instruction: Instruction, call: Call, site: int) -> None:
    """No launch is ever cancelled here."""
    if "is_canceled" in instruction.modifiers:
        call.steps.append(f"mov.pred {instruction.operands[0]}, 0")
    else:
        call.steps += [f"mov.b32 {name}, 0" for name in elements_of(instruction.operands[0]) if name != "_"]


_LOWERINGS: tuple[tuple[str, Lowering], ...] = (
    (r"tcgen05\.(fence|wait)::|setmaxnreg|prefetch.*\.tensormap|cp\.async\.bulk\.prefetch\.tensor", _nothing),
    (r"tcgen05\.(de)?alloc\b", _alloc_or_dealloc),
    (r"tcgen05\.relinquish_alloc_permit\b", _relinquish),
    (r"tcgen05\.(ld|st)\b", _load_or_store),
    (r"tcgen05\.cp\b", _copy),
    (r"tcgen05\.shift\b", _shift),
    (r"tcgen05\.mma\b", _mma),
    (r"tcgen05\.commit\b", _commit),
    (r"mbarrier\.(try|test)_wait\b", _barrier_wait),
    (r"cp(\.reduce)?\.async\.bulk\.tensor\b", _tensor_copy),
    (r"tensormap\.replace.*\.(elemtype|swizzle_atomicity)\b", _replace_format),
    (r"clusterlaunchcontrol\.try_cancel\b", _try_cancel),
    (r"clusterlaunchcontrol\.query_cancel\b", _query_cancel),
)
