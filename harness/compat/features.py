"""Detects C++ and CUDA sources that need hardware features which this GPU lacks.

Waiting for a compiler error is not enough: it comes only at the end of a long build, and CUTLASS's kernels
compile cleanly for an older GPU and then compute nothing.
"""

import re
from dataclasses import dataclass

from harness.compat.targets import HOPPER, Target
from harness.model.obstacle import Obstacle

DATA_CENTRE = "a Blackwell data-centre GPU such as the B200"
ANY_BLACKWELL = "a Blackwell GPU such as the B200"
NOT_ON_THIS_GPU = "which this GPU does not have"
# The major versions that have tensor memory. GeForce Blackwell, which is 12, does not.
TCGEN05_MAJORS = range(10, 12)
# What torch and Triton say when there is no GPU.
NEEDS_GPU = re.compile(
    r"not compiled with CUDA|No CUDA GPUs|no NVIDIA driver|no CUDA-capable device|0 active drivers"
    r"|Tried to instantiate dummy base class|not linked with support for cuda|without ATen_cuda"
)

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
    """A hardware feature, the pattern that shows its use, and the GPUs that have it."""

    name: str
    pattern: str
    majors: range
    hardware: str
    emulated: bool = False  # on Hopper, with the tensor cores


_FEATURES = (
    _Feature("tcgen05", r"\btcgen05\.[a-z]|\bptx::tcgen05_", TCGEN05_MAJORS, DATA_CENTRE, True),
    _Feature(
        "CUTLASS's Sm100 kernels",
        r"\barch::Sm10[013]\b|\bSM10[03]_(MMA|TMEM|TMA|UTCCP)|\bKernel\w+Sm10[03]\b",
        TCGEN05_MAJORS,
        DATA_CENTRE,
        True,
    ),
    _Feature("FP4 tensor maps", r"\bCU_TENSOR_MAP_DATA_TYPE_16U[46]_", range(10, 100), ANY_BLACKWELL, True),
    _Feature("clusterlaunchcontrol", r"\bclusterlaunchcontrol[._][a-z]", range(10, 100), ANY_BLACKWELL, True),
    _Feature("CUTLASS's Sm120 kernels", r"\barch::Sm120\b", range(12, 13), "a GeForce Blackwell GPU"),
    _Feature("cuBLASLt's FP4", r"\bCUDA_R_4F_E2M1\b|_SCALE_VEC16_UE4M3\b", range(10, 100), ANY_BLACKWELL),
)


def needs(feature: str, hardware: str, gpu: Target, emulated: bool = False) -> Obstacle:
    """The obstacle of a feature that `gpu` lacks. One that is `emulated` can run on Hopper in software."""
    text = f"it uses {feature}, for which it needs {hardware}, not {gpu}"
    return Obstacle(text, is_emulable=emulated and gpu == HOPPER)


def missing_feature(source: str, gpu: Target, emulating: bool = False) -> Obstacle | None:
    """Find a feature that `source` uses and `gpu` lacks, even if `emulating`."""
    code = _without_comments(source)
    for feature in _FEATURES:
        has_it = gpu.capability[0] in feature.majors or (emulating and feature.emulated)
        if not has_it and re.search(feature.pattern, code):
            return needs(feature.name, feature.hardware, gpu, feature.emulated)
    return None


def dormant_feature(source: str, gpu: Target) -> Obstacle | None:
    """Find what the preprocessor must have left out of a source that did build."""
    missing = missing_feature(source, gpu)
    if missing:
        return Obstacle(
            f"{missing.text}; that code was compiled out", missing.is_emulable, was_compiled_out=True
        )
    if not gpu.is_blackwell and _ONLY_FROM_BLACKWELL.search(_without_comments(source)):
        text = f"it keeps code under `__CUDA_ARCH__` for {ANY_BLACKWELL}, which was compiled out for {gpu}"
        return Obstacle(text, was_compiled_out=True)
    return None


def _without_comments(source: str) -> str:
    """Strip comments and string literals, keeping the strings of `asm` statements."""
    strings: list[str] = []

    def extract_string(found: re.Match[str]) -> str:
        if not found["string"]:
            return " "
        strings.append(found["string"])
        return f'"{len(strings) - 1}"'

    code = _TOKEN.sub(extract_string, source)
    numbers = [number for asm in _ASM.findall(code) for number in re.findall(r'"(\d+)"', asm)]
    ptx = [strings[int(number)] for number in numbers if int(number) < len(strings)]
    # In a C string a line ends in a backslash and an `n`, which would join the word that follows.
    return "\n".join([code, *(re.sub(r"\\[nt]", " ", _PTX_COMMENT.sub("", text)) for text in ptx)])
