"""The faults that the runtime reports, in words."""

import functools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from harness.compat.tcgen05 import RUNTIME
from harness.model.verdict import Verdict

# Where the runtime's `report_page` expects it. It is far from what Linux and CUDA hand out.
PAGE_ADDRESS = 0x1000_0000_0000
PAGE_BYTES = 4096

# Stands in a fault's text for the instruction at its `other_site`.
OTHER_SITE = "OTHER_SITE"

_BAD_MATRIX = "has a malformed shared-memory descriptor, {0:#010x}{1:08x}: "
_BAD_INSTRUCTION = "has a malformed instruction descriptor, {0:#010x}: "
# Each follows an instruction's name. {0} and {1} are the numbers that the runtime gives.
_CRASHES = {
    "past_the_end": "reaches columns {0} to {1}, but tensor memory ends at column 511",
    "bad_allocation_size": "asks for {0} columns; the number must be a power of two from 32 to 512",
    "allocation_after_relinquish": "comes after this CTA's tcgen05.relinquish_alloc_permit",
    "free_of_unallocated": "frees columns {0} to {1}, which are not allocated",
    "never_freed": "took tensor memory that was never freed: the CTA exited with {0} columns allocated",
    "bad_swizzle": _BAD_MATRIX + "bits 61 to 63 name no swizzle",
    "bad_shape": "has a malformed instruction descriptor: this form of it has no shape M={0}, N={1}",
    "bad_type": _BAD_INSTRUCTION + "a type of A, B or D is not one of this kind",
    "bad_accumulator": _BAD_INSTRUCTION + "bf16 operands must be summed in fp32",
    "bad_transpose": _BAD_INSTRUCTION + "values under 8 bits, and an A in tensor memory, must be K-major",
    "bad_transposed_swizzle": (
        _BAD_MATRIX + "a transposed matrix has the swizzle with atoms of 32 bytes if, and only if, it is tf32"
    ),
    "bad_transposed_shape": "transposes a B of 8-bit values with N={0}, which must be a multiple of {1}",
    "bad_negation": _BAD_INSTRUCTION + "integers cannot be negated",
    "bad_scales": _BAD_INSTRUCTION + "its scales' type or ID does not fit {1} a row",
    "no_peer": "is of cta_group::2, but this CTA's peer has exited or does not exist (the cluster has {0})",
    "misaligned_copy": "copies a tile at {0:#x} in shared memory, which is not a multiple of 128",
}
_HANGS = {
    "endless_wait": "waits for ever at the mbarrier at {0:#x}: an arrival or expected bytes never came",
    "endless_allocation": "waits for ever for {0} columns, since this CTA holds too many already",
}
_NOT_EMULATED = {
    "too_many_ctas": "has more than {0} CTAs running at once, which is more than is emulated",
    "only_on_sm103": "asks for K=96 or an absolute leading address, which is sm_103's and not emulated",
    "unsupported_tensor_map": (
        "is a copy that is not emulated: with Blackwell's types, swizzles or cta_group::2, there is no "
        "interleaving, NaN fill, flipped swizzle, reduction or padded store"
    ),
}
_WARNINGS = {
    "outside_allocation": "touches columns {0} to {1} of tensor memory, outside what this CTA has allocated",
    "odd_allocation_size": "asks for {0} columns, and like a B200 gets {1}; the PTX ISA wants a power of two",
    "never_written": "reads tensor memory that was never written (column {0}, lane {1}); here that gives NaN",
    "not_waited_for": (
        "reads column {0} of tensor memory before the commit of the MMA or copy that writes it was waited "
        "for; on a B200 that is a race, and here it gives NaN"
    ),
    "descriptor_version": _BAD_MATRIX + "bits 46 to 48 should hold 1",
    "reserved_bits": _BAD_INSTRUCTION + "the reserved bits {1:#x} are set",
    "outside_shared_memory": "has a descriptor that reaches byte {0} of shared memory, which has {1}",
    "overlapping_rows": (
        "has a descriptor whose groups of eight rows overlap: its stride is {0} bytes, and a group takes {1}"
    ),
    "race": (
        f"races with {OTHER_SITE} in another warp, since no barrier lies between them; a B200 often forgives "
        "that, and here the other warp goes first"
    ),
}
_BY_VERDICT = {Verdict.CRASHED: _CRASHES, Verdict.TIMEOUT: _HANGS, Verdict.UNSUPPORTED: _NOT_EMULATED}
WORDS = {
    name: (verdict, text)
    for verdict, texts in [*_BY_VERDICT.items(), (None, _WARNINGS)]
    for name, text in texts.items()
}


class Fault(NamedTuple):
    """Something that a kernel did wrong."""

    name: str
    site: int
    other_site: int  # of the second instruction in a race
    verdict: Verdict | None  # None if the kernel went on
    text: str


def faults_in(page: bytes) -> Iterator[Fault]:
    """Read the page that the runtime reports in."""
    for code, site, *numbers in struct.iter_unpack("4I", page):
        if 0 < code < len(fault_names()):
            name = fault_names()[code]
            verdict, text = WORDS[name]
            yield Fault(name, site, numbers[0], verdict, text.format(*numbers))


@functools.cache
def fault_names() -> list[str]:
    """The members of the runtime's `Fault`, in order."""
    header = (RUNTIME / "faults.cuh").read_text()
    from_enum_on = header.partition("enum class Fault")[2]
    members = from_enum_on.partition("};")[0]
    return re.findall(r"^  (\w+),$", members, re.MULTILINE)
