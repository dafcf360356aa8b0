"""What each of Blackwell's instructions becomes: mostly a call of the runtime, and sometimes nothing.

The PTX has been assembled for a B200 first, so every instruction is known to be well formed.
"""

import re
from collections.abc import Callable

from harness.compat.features import DATA_CENTRE
from harness.compat.instructions import Instruction, elements_of
from harness.compat.tcgen05.calls import BUFFER, Call, unguarded

NAMES = "tcgen05|clusterlaunchcontrol|cp|mbarrier|barrier|bar|stmatrix|st|prefetch|setmaxnreg|tensormap"
# A module with any of these has its stores to shared memory followed.
BULK_STORE = r"cp(\.reduce)?\.async\.bulk\S*\.bulk_group\b"
# Writes the steps for an instruction. The number is its site, by which the runtime reports a fault.
Lowering = Callable[[Instruction, Call, int], None]

_NO_MULTICAST = 0xFFFFFFFF
_CLUSTER_BARRIER = 16
# The words of an MMA's mask of disabled lanes, as the runtime takes it.
_LANE_MASK_WORDS = 8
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
    left_out = _LEFT_OUT.match(opcode)
    if left_out:
        raise NotEmulated(f"`{left_out[0]}`")
    for pattern, lowering in _LOWERINGS:
        if re.match(pattern, opcode):
            return lowering
    return None


def _group_size(instruction: Instruction) -> int:
    return 2 if "cta_group::2" in instruction.modifiers else 1


def _position(instruction: Instruction, patterns: tuple[str, ...]) -> int:
    """The index of the first of these patterns that one of the instruction's modifiers matches."""
    matches = [
        any(re.fullmatch(pattern, modifier) for modifier in instruction.modifiers) for pattern in patterns
    ]
    return matches.index(True)


def _cta_mask(instruction: Instruction, call: Call, index: int) -> str | int:
    multicast = "multicast::cluster" in instruction.modifiers
    return call.word(instruction.operands[index], bits=16) if multicast else _NO_MULTICAST


def _nothing(instruction: Instruction, call: Call, site: int) -> None:
    """Leave the instruction out.

    Fences and waits are not needed, since all is done at once. Prefetches are only hints. `setmaxnreg` could
    leave the runtime too few registers.
    """


def _alloc_or_dealloc(instruction: Instruction, call: Call, site: int) -> None:
    call.call(f"kr_{instruction.modifiers[0]}", *map(call.word, instruction.operands), site)


def _relinquish(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_relinquish_alloc_permit")


def _load_or_store(instruction: Instruction, call: Call, site: int) -> None:
    is_load = instruction.modifiers[0] == "ld"
    operands = [*instruction.operands]
    registers = elements_of(operands.pop(0 if is_load else -1))
    address = call.word(operands[0])
    half_offset = call.word(operands[1] if len(operands) > 1 else 0)
    is_packed = "pack::16b" in instruction.modifiers or "unpack::16b" in instruction.modifiers
    values = call.buffer(() if is_load else registers)
    shape = _position(instruction, _SHAPES)
    function = "kr_ld" if is_load else "kr_st"
    call.call(function, values, len(registers), address, shape, int(is_packed), half_offset, site)
    if is_load:
        for index, register in enumerate(registers):
            if register != "_":
                call.steps.append(f"ld.local.b32 {register}, [{BUFFER}+{4 * index}]")


def _copy(instruction: Instruction, call: Call, site: int) -> None:
    opcode = instruction.opcode()
    chunks = 2 if "x256b" in opcode else 1
    if "b4x16_p64" in opcode:
        value_bits = 4
    elif "b6x16_p32" in opcode:
        value_bits = 6
    else:
        value_bits = 8
    address = call.word(instruction.operands[0])
    descriptor = call.double_word(instruction.operands[1])
    spread = _position(instruction, _SPREADS)
    call.call("kr_cp", _group_size(instruction), address, descriptor, spread, chunks, value_bits, site)


def _shift(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_shift", _group_size(instruction), call.word(instruction.operands[0]), site)


def _mma(instruction: Instruction, call: Call, site: int) -> None:
    modifiers = instruction.modifiers
    d, a, b, descriptor, *rest = instruction.operands
    kind = next(modifier.removeprefix("kind::") for modifier in modifiers if modifier.startswith("kind::"))
    a_scales = "0"
    b_scales = "0"
    if rest[0].startswith("["):
        a_scales = rest.pop(0)
        b_scales = rest.pop(0)
    disabled_lanes = elements_of(rest.pop(0)) if rest[0].startswith("{") else []
    accumulates = rest[0]
    d_shift = rest[1] if len(rest) > 1 else "0"
    a_in_tensor_memory = a.startswith("[")

    # The runtime's `MmaOperands`, field by field. A takes 64 bits, whether it is an address or a descriptor.
    fields = [call.word(a), call.word(0)] if a_in_tensor_memory else [call.double_word(a)]
    fields += [
        call.double_word(b),
        call.word(_group_size(instruction)),
        call.word(int(a_in_tensor_memory)),
        call.word(d),
        call.word(descriptor),
        call.truth(accumulates),
        call.word(d_shift),
        call.word(a_scales),
        call.word(b_scales),
        call.word(_scale_count(instruction, kind)),
    ]
    for index in range(_LANE_MASK_WORDS):
        fields.append(call.word(disabled_lanes[index] if index < len(disabled_lanes) else 0))
    call.call(f"kr_mma_{kind}", call.buffer(fields), site)


def _scale_count(instruction: Instruction, kind: str) -> int:
    """The number of scales that an MMA has for each row."""
    if "block16" in instruction.modifiers or "scale_vec::4X" in instruction.modifiers:
        return 4
    return 1 if kind == "mxf8f6f4" else 2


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


def _barrier_arrival(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_arriving")
    call.steps.append(unguarded(instruction))


def _named_barrier(instruction: Instruction, call: Call, site: int) -> None:
    operands = instruction.operands[1:-1] if "red" in instruction.modifiers else instruction.operands
    number = call.word(operands[0])
    threads = call.word(operands[1] if len(operands) > 1 else 0)
    call.call("kr_barrier", number, threads, 1, int("arrive" not in instruction.modifiers))
    call.steps.append(unguarded(instruction))


def _cluster_barrier(instruction: Instruction, call: Call, site: int) -> None:
    arrives = "arrive" in instruction.modifiers
    call.call("kr_barrier", _CLUSTER_BARRIER, 0, int(arrives), int(not arrives))
    call.steps.append(unguarded(instruction))


def _shared_store(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_shared_store", call.word(instruction.operands[0]), site)
    call.steps.append(unguarded(instruction))


def _bulk_store(instruction: Instruction, call: Call, site: int) -> None:
    call.call("kr_bulk_store", *map(call.word, instruction.operands[1:3]), site)
    call.steps.append(unguarded(instruction))


def _tensor_copy(instruction: Instruction, call: Call, site: int) -> None:
    """Offer a tiled copy to the runtime, and give it to Hopper's engine if the runtime declines."""
    operands = instruction.operands
    native = unguarded(instruction, without="cta_group::.")
    if re.search("im2col|tile::", instruction.opcode()):
        call.steps.append(native)
        return
    is_load = "{" in operands[1]
    address, _, corner = operands[1 if is_load else 0].strip("[] ").partition(",")
    tensor_map = call.double_word(address)
    coordinates = call.buffer([call.word(coordinate) for coordinate in elements_of(corner)])
    done = call.register(32)
    if is_load:
        barrier = call.word(operands[2])
        cta_mask = _cta_mask(instruction, call, 3)
        tile = call.word(operands[0])
        group_size = _group_size(instruction)
        call.call(
            "kr_tensor_load", tensor_map, coordinates, tile, barrier, cta_mask, group_size, site, result=done
        )
    else:
        is_plain = int("reduce" not in instruction.modifiers)
        tile = call.word(operands[1])
        call.call("kr_tensor_store", tensor_map, coordinates, tile, is_plain, site, result=done)
    call.steps.append(".reg .pred __kr_declined")
    call.steps.append(f"setp.eq.u32 __kr_declined, {done}, 0")
    call.steps.append(f"@__kr_declined {native}")


def _replace_format(instruction: Instruction, call: Call, site: int) -> None:
    """Write one of Blackwell's values into a tensor map. runtime/tensor_map_fields.h has the fields."""
    address = instruction.operands[0].replace("]", "+8]")
    value = int(instruction.operands[1].rstrip("U"), 0)
    space = "".join(
        f".{modifier}" for modifier in instruction.modifiers if modifier in ("global", "shared::cta")
    )
    if "elemtype" in instruction.modifiers and value < 13:
        call.steps.append(unguarded(instruction))
        return
    if "elemtype" in instruction.modifiers:
        value -= 2
        first_bit = 7
        bits = 4
    else:
        first_bit = 19
        bits = 2
    word = call.register(32)
    call.steps.append(f"ld{space}.b32 {word}, {address}")
    call.steps.append(f"bfi.b32 {word}, {value}, {word}, {first_bit}, {bits}")
    call.steps.append(f"st{space}.b32 {address}, {word}")


def _try_cancel(instruction: Instruction, call: Call, site: int) -> None:
    to_all = int("multicast::cluster::all" in instruction.modifiers)
    call.call("kr_try_cancel", *map(call.word, instruction.operands), to_all)


def _query_cancel(instruction: Instruction, call: Call, site: int) -> None:
    """Answer that the launch was not cancelled, since none ever is here."""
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
    (r"mbarrier\.arrive", _barrier_arrival),
    (r"barrier\.cluster\b", _cluster_barrier),
    (r"bar(rier)?(\.cta)?\.(sync|arrive|red)\b", _named_barrier),
    (r"stmatrix\b|st(?!\.(async|bulk))\S*\.shared(?!::cluster)", _shared_store),
    (r"cp(\.reduce)?\.async\.bulk\.tensor\b", _tensor_copy),
    (BULK_STORE, _bulk_store),
    (r"tensormap\.replace.*\.(elemtype|swizzle_atomicity)\b", _replace_format),
    (r"clusterlaunchcontrol\.try_cancel\b", _try_cancel),
    (r"clusterlaunchcontrol\.query_cancel\b", _query_cancel),
)
