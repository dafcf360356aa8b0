"""Moving a build that names the competition's B200 to the GPU that is here."""

import re
from collections.abc import Sequence

Capability = tuple[int, int]

B200 = (10, 0)
_IN_FLAG = re.compile(r"(?<![A-Za-z0-9])(sm|compute|lto)_100[af]?\b")
_IN_ARCH_LIST = re.compile(r"\b10\.0[af]?\b|\bBlackwell\b")

# Comments go; string literals stay, since inline PTX is in them.
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)
# These compile cleanly for an older GPU and then compute nothing, so the compiler cannot be left to object.
_CUTLASS_SM100 = re.compile(r"\barch::Sm100\b")


def target(capability: Capability) -> str:
    """Such as `90a`. From Hopper on, the `a` unlocks the chip's own instructions."""
    major, minor = capability
    return f"{major}{minor}{'a' if major >= 9 else ''}"


def has_fp4_scaled_mm(capability: Capability | None) -> bool:
    return capability is not None and capability >= B200


def retarget_flags(flags: Sequence[str], capability: Capability) -> list[str]:
    if capability == B200:
        return list(flags)
    return [_IN_FLAG.sub(rf"\1_{target(capability)}", flag) for flag in flags]


def retarget_arch_list(arch_list: str, capability: Capability) -> str:
    """The same for a value of TORCH_CUDA_ARCH_LIST."""
    if capability == B200:
        return arch_list
    return _IN_ARCH_LIST.sub(re.sub(r"(\da?)$", r".\1", target(capability)), arch_list)


def missing_feature(source: str, capability: Capability) -> str | None:
    """What a CUDA source needs that this GPU lacks, where its compiler would not say."""
    code = _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", source)
    if capability[0] != B200[0] and _CUTLASS_SM100.search(code):
        return "CUTLASS's Sm100 kernels need a Blackwell data-centre GPU such as the B200"
    return None
