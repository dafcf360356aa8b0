"""Turning rules about system calls into a seccomp filter, and installing it."""

import ctypes
import errno
import platform
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.sandbox.call_numbers import ARCHITECTURES, number_of
from harness.sandbox.syscalls import PR_SET_SECCOMP, prctl

_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
# Offsets in the kernel's description of a call.
_NUMBER = 0
_ARCHITECTURE = 4
_ARGUMENTS = 16
_ALLOW = 0x7FFF0000
_FAIL = 0x00050000
_X32_CALLS = 0x40000000
_FILTER_MODE = 2

# An operation, the instructions to skip if its test holds and if not, and its operand.
_Instruction = tuple[int, int, int, int]


class Argument(NamedTuple):
    """A test of a call's argument: whether its low 32 bits, under a mask, have this value."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    """What some calls do if all the tests hold. The first rule that fits a call decides."""

    calls: str  # their names, with spaces between
    error: int | None  # None lets the call through, and 0 reports success without making it
    tests: Sequence[Argument] = ()


def install(rules: Iterable[Rule]) -> bool:
    """Filter the calls of this process and its children, and return whether that is in force."""
    machine = platform.machine()
    if machine not in ARCHITECTURES:
        return False
    refuse = (_RETURN, 0, 0, _FAIL | errno.EACCES)
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        refuse,
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        refuse,
    ]
    for rule in rules:
        for name in rule.calls.split():
            number = number_of(name, machine)
            if number is not None:
                program += _instructions(rule, number)
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    try:
        prctl(PR_SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(program), ctypes.addressof(code)))
    except OSError:
        return False
    return True


def _instructions(rule: Rule, number: int) -> list[_Instruction]:
    """Build one call's part of the filter from its end, so that each test knows how far to skip."""
    steps = [(_RETURN, 0, 0, _ALLOW if rule.error is None else _FAIL | rule.error)]
    for test in rule.tests:
        load = (_LOAD, 0, 0, _ARGUMENTS + 8 * test.position)
        steps = [load, (_AND, 0, 0, test.mask), (_IF_EQUAL, 0, len(steps), test.value), *steps]
    return [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, len(steps), number), *steps]
