"""What C++ and CUDA sources need that no rewrite can give.

The compiler cannot be left to object: it does so only at the end of a long build, and CUTLASS's kernels
compile cleanly for an older GPU and then compute nothing.
"""

import re
from dataclasses import dataclass

from harness.compat.targets import Target

DATA_CENTRE = "a Blackwell data-centre GPU such as the B200"
ANY_BLACKWELL = "a Blackwell GPU such as the B200"
# The major versions that have tensor memory. GeForce Blackwell, which is 12, does not.
TCGEN05_MAJORS = range(10, 12)

_TOKEN = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)
    |(?P<string>\bR"(?P<fence>[^\s()\\]*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*")
    |'(?:\\.|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
_ASM = re.compile(r"\b(?:asm|__asm__|__asm)\b[^;]*")
_PTX_COMMENT = re.compile(r"//.*?(?=\\n|\n|$)|/\*.*?\*/")
_ONLY_FROM_BLACKWELL = re.compile(r"__CUDA_ARCH__\s*([<>]=?|[=!]=)\s*1\d\d\d\b|__CUDA_ARCH_FEAT_SM1\d\d")


@dataclass(frozen=True)
class _Feature:
    name: str
    pattern: str
    majors: range
    hardware: str


_FEATURES = (
    _Feature("tcgen05", r"\btcgen05\.[a-z]|\bptx::tcgen05_", TCGEN05_MAJORS, DATA_CENTRE),
    _Feature(
        "CUTLASS's Sm100 kernels",
        r"\barch::Sm10[013]\b|\bSM10[03]_(MMA|TMEM|TMA|UTCCP)|\bKernel\w+Sm10[03]\b",
        TCGEN05_MAJORS,
        DATA_CENTRE,
    ),
    _Feature("CUTLASS's Sm120 kernels", r"\barch::Sm120\b", range(12, 13), "a GeForce Blackwell GPU"),
    _Feature("cuBLASLt's FP4", r"\bCUDA_R_4F_E2M1\b|_SCALE_VEC16_UE4M3\b", range(10, 100), ANY_BLACKWELL),
)


def needs(feature: str, hardware: str, gpu: Target) -> str:
    return f"it uses {feature}, for which it needs {hardware}, not {gpu}"


def missing_feature(source: str, gpu: Target) -> str:
    code = _code(source)
    for feature in _FEATURES:
        if gpu.capability[0] not in feature.majors and re.search(feature.pattern, code):
            return needs(feature.name, feature.hardware, gpu)
    return ""


def dormant_feature(source: str, gpu: Target) -> str:
    """For a source that does build: what the preprocessor must have left out of it."""
    if missing := missing_feature(source, gpu):
        return f"{missing}; that code was compiled out"
    if not gpu.is_blackwell and _ONLY_FROM_BLACKWELL.search(_code(source)):
        return f"it keeps code under `__CUDA_ARCH__` for {ANY_BLACKWELL}, which was compiled out for {gpu}"
    return ""


def _code(source: str) -> str:
    """Without comments, and without strings but for those of `asm` statements."""
    strings: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        if not found["string"]:
            return " "
        strings.append(found["string"])
        return f'"{len(strings) - 1}"'

    code = _TOKEN.sub(set_aside, source)
    numbers = [number for asm in _ASM.findall(code) for number in re.findall(r'"(\d+)"', asm)]
    ptx = [strings[int(number)] for number in numbers if int(number) < len(strings)]
    # In a C string a line ends in a backslash and an `n`, which would join the word that follows.
    return "\n".join([code, *(re.sub(r"\\[nt]", " ", _PTX_COMMENT.sub("", text)) for text in ptx)])
