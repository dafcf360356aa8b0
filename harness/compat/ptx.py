"""Lowering Blackwell's PTX instructions to older ones that give the same bits."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable

from harness.compat.instructions import Instruction, elements_of, rewrite, without_comments

_OPERAND_COUNT = {"add": 3, "sub": 3, "mul": 3, "fma": 4}
_WIDE = re.compile(r"(ld|st)\b((?=.*\.v8\b).*\.[bsuf]32\b|(?=.*\.v4\b).*\.[bsuf]64\b)")
# Halfway between neighbouring E2M1 magnitudes. A tie goes to the even code: down, up, down, and so on.
_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)


def lower(ptx: str) -> tuple[str, Counter[str]]:
    """Rewrite Blackwell instructions. Return the new PTX, and how often each opcode was replaced.

    Line numbers are preserved and comments are dropped. An instruction that has no exact equivalent, or is
    malformed, is left for ptxas to report.
    """
    counts: Counter[str] = Counter()

    def steps_for(instruction: Instruction) -> list[str] | None:
        lowering = _lowering(instruction, instruction.opcode())
        if lowering is None:
            return None
        counts[instruction.opcode()] += 1
        return lowering(instruction)

    return rewrite(without_comments(ptx), "cvt|ld|st|fma|add|sub|mul", steps_for), counts


def _lowering(instruction: Instruction, opcode: str) -> Callable[[Instruction], list[str]] | None:
    """Choose the function that rewrites this instruction, if there is one."""
    modifiers = instruction.modifiers
    operands = instruction.operands
    if instruction.name == "cvt":
        # By the sorted modifiers, the type of the source, and the number of operands.
        conversions = {
            ("e2m1x2 f16x2 rn", "e2m1x2", 2): _from_e2m1,
            ("bf16x2 e2m1x2 rn", "e2m1x2", 2): _bf16_from_e2m1,
            ("bf16x2 e2m1x2 rn satfinite", "e2m1x2", 2): _bf16_from_e2m1,
            ("e2m1x2 f32 rn satfinite", "f32", 3): _to_e2m1,
            ("e2m1x2 f16x2 rn satfinite", "f16x2", 2): _halves_to_e2m1,
            ("bf16x2 e2m1x2 rn satfinite", "bf16x2", 2): _halves_to_e2m1,
        }
        sorted_modifiers = " ".join(sorted(set(modifiers) - {"relu"}))
        return conversions.get((sorted_modifiers, _last_type(modifiers), len(operands)))
    if _WIDE.match(opcode):
        if len(operands) < 2:
            return None
        elements, address = _elements_and_address(instruction)
        whole = len(elements) == (8 if "v8" in modifiers else 4) and address.startswith("[")
        return _split_access if whole else None
    if len(operands) != _OPERAND_COUNT.get(instruction.name):
        return None
    if "f32x2" in modifiers:
        return _per_lane
    mixed = instruction.name != "mul" and "f32" in modifiers and _last_type(modifiers) in ("f16", "bf16")
    return _widened if mixed else None


def _last_type(modifiers: list[str]) -> str:
    return next((m for m in reversed(modifiers) if re.search(r"\d", m)), "")


def _from_e2m1(instruction: Instruction) -> list[str]:
    """Convert two FP4 values to fp16. Only each fp16's high byte varies, so one `prmt` looks both up."""
    pair, byte = instruction.operands
    # `prmt` gives zero for a selector whose top bit is set, which is what ReLU makes of a negative.
    has_relu = "relu" in instruction.modifiers
    selectors = "0xf0f0" if has_relu else "0x7070"
    signs = "0" if has_relu else "0x80008000"
    return [
        ".reg .b32 __kr<3>",
        f"cvt.u32.u8 __kr0, {byte}",
        "shl.b32 __kr1, __kr0, 4",
        "shl.b32 __kr2, __kr0, 8",
        f"lop3.b32 __kr1, __kr1, __kr2, {selectors}, 0xa8",  # (a | b) & c
        "prmt.b32 __kr1, 0x3e3c3800, 0x46444240, __kr1",
        "mul.lo.u32 __kr2, __kr0, 0x01001000",  # bits 3 and 7 to bits 15 and 31
        f"lop3.b32 __kr1, __kr2, {signs}, __kr1, 0xea",  # (a & b) | c
        f"{instruction.guard} mov.b32 {pair}, __kr1",
    ]


def _to_e2m1(instruction: Instruction) -> list[str]:
    """Convert two fp32 values to FP4.

    A magnitude's code is the number of midpoints below it. NaN passes them all, and has no sign.
    """
    byte, high, low = instruction.operands
    steps = [".reg .b32 __kr<2>", ".reg .f32 __krf", ".reg .pred __krp", "mov.b32 __kr0, 0"]
    for value in (high, low):
        steps += ["shl.b32 __kr0, __kr0, 4", f"mov.f32 __krf, {value}"]
        if "relu" not in instruction.modifiers:
            steps += ["testp.number.f32 __krp, __krf", "mov.b32 __kr1, __krf", "shr.u32 __kr1, __kr1, 31"]
            steps += ["@__krp mad.lo.u32 __kr0, __kr1, 8, __kr0", "abs.f32 __krf, __krf"]
        for code, midpoint in enumerate(_MIDPOINTS):
            steps += [f"setp.{'geu' if code % 2 else 'gtu'}.f32 __krp, __krf, {midpoint}"]
            steps += ["@__krp add.u32 __kr0, __kr0, 1"]
    return [*steps, f"{instruction.guard} cvt.u8.u32 {byte}, __kr0"]


def _bf16_from_e2m1(instruction: Instruction) -> list[str]:
    """Convert two FP4 values to bf16, by way of fp16. Each step is exact."""
    pair, byte = instruction.operands
    return [
        ".reg .b32 __krw",
        *_from_e2m1(dataclasses.replace(instruction, guard="", operands=["__krw", byte])),
        *_unpacked("__krw", "f16"),
        f"{instruction.guard} cvt.rn.bf16x2.f32 {pair}, __krv1, __krv0",
    ]


def _halves_to_e2m1(instruction: Instruction) -> list[str]:
    """Convert two fp16 or bf16 values to FP4, by way of fp32, which holds both exactly."""
    byte, pair = instruction.operands
    return [
        *_unpacked(pair, _last_type(instruction.modifiers).removesuffix("x2")),
        *_to_e2m1(dataclasses.replace(instruction, operands=[byte, "__krv1", "__krv0"])),
    ]


def _unpacked(pair: str, kind: str) -> list[str]:
    """Widen a pair's low half into `__krv0`, and its high half into `__krv1`."""
    steps = [".reg .b16 __krs<2>", ".reg .f32 __krv<2>", f"mov.b32 {{__krs0, __krs1}}, {pair}"]
    return [*steps, *(f"cvt.f32.{kind} __krv{half}, __krs{half}" for half in (0, 1))]


def _elements_and_address(instruction: Instruction) -> tuple[list[str], str]:
    if instruction.name == "ld":
        vector, address = instruction.operands[:2]
    else:
        address, vector = instruction.operands[:2]
    return elements_of(vector), address


def _split_access(instruction: Instruction) -> list[str]:
    """Split a 256-bit load or store into two of 128 bits.

    An L2 eviction priority is dropped: it is only a hint, and only a 256-bit access can carry one.
    """
    elements, address = _elements_and_address(instruction)
    half = len(elements) // 2
    bits = 256 // len(elements)
    guard = instruction.guard
    policy = "".join(f", {operand}" for operand in instruction.operands[2:])
    scalar = instruction.opcode(without=r"L2::evict_\w+|v\d")
    vector = re.sub(r"\.[bsuf]\d\d\b", rf".v{half}\g<0>", scalar)

    def address_at(index: int) -> str:
        return address.replace("]", f"+{index * bits // 8}]")

    def vector_at(names: list[str], index: int) -> str:
        return "{" + ", ".join(names[index : index + half]) + "}"

    wanted = [(index, element) for index, element in enumerate(elements) if element != "_"]
    if instruction.name == "ld":
        # Through registers of our own, since a destination may also hold the address.
        names = [f"__kr{index}" for index in range(len(elements))]
        loads = [
            f"{guard} {vector} {vector_at(names, index)}, {address_at(index)}{policy}" for index in (0, half)
        ]
        moves = [f"{guard} mov.b{bits} {element}, {names[index]}" for index, element in wanted]
        return [f".reg .b{bits} __kr<{len(elements)}>", *loads, *moves]
    if "_" in elements:  # these places must not be written
        return [f"{guard} {scalar} {address_at(index)}, {element}{policy}" for index, element in wanted]
    return [
        f"{guard} {vector} {address_at(index)}, {vector_at(elements, index)}{policy}" for index in (0, half)
    ]


def _fp32_opcode(instruction: Instruction, without: str) -> str:
    """The fp32 opcode. With its rounding spelled out, ptxas does not fuse it with a neighbour."""
    stated = any(re.fullmatch("r[nzmp]", modifier) for modifier in instruction.modifiers)
    return f"{instruction.opcode(without)}{'' if stated else '.rn'}.f32"


def _widened(instruction: Instruction) -> list[str]:
    """Do mixed-precision arithmetic in fp32, which holds every fp16 and bf16 exactly."""
    result, *narrow, addend = instruction.operands
    wide = [f"__kr{index}" for index in range(len(narrow))]
    kind = _last_type(instruction.modifiers)
    return [
        ".reg .f32 __kr<2>",
        *(f"cvt.f32.{kind} {to}, {operand}" for to, operand in zip(wide, narrow, strict=True)),
        f"{instruction.guard} {_fp32_opcode(instruction, 'f32|b?f16')} {', '.join([result, *wide, addend])}",
    ]


def _per_lane(instruction: Instruction) -> list[str]:
    """Split an f32x2 instruction into two fp32 instructions."""
    result, *pairs = instruction.operands
    steps = [".reg .f32 __krl<4>, __krh<4>"]
    steps += [f"mov.b64 {{__krl{index}, __krh{index}}}, {pair}" for index, pair in enumerate(pairs, 1)]
    for lane in ("__krl", "__krh"):
        registers = ", ".join(f"{lane}{index}" for index in range(len(instruction.operands)))
        steps.append(f"{_fp32_opcode(instruction, 'f32x2')} {registers}")
    return [*steps, f"{instruction.guard} mov.b64 {result}, {{__krl0, __krh0}}"]
