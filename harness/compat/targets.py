"""GPU build targets: reading them from nvcc's arguments, and choosing the one for this GPU."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Capability = tuple[int, int]

_NAME = re.compile(r"(?<![A-Za-z0-9])(sm|compute|lto)_(\d{1,2})(\d)([af]?)\b")
_SPELLINGS = {
    **dict.fromkeys(("-gencode", "--generate-code"), "gencode"),
    **dict.fromkeys(("-arch", "--gpu-architecture"), "arch"),
    **dict.fromkeys(("-code", "--gpu-code"), "code"),
    **dict.fromkeys(("-Xptxas", "--ptxas-options"), "ptxas"),
}
# These ask for code that a device link would finish, and torch's builder has no such step.
_LINK_TIME_OPTIMISATION = ("-dlto", "--dlink-time-opt", "-lto", "--lto", "-gen-opt-lto", "--gen-opt-lto")


@dataclass(frozen=True, order=True)
class Target:
    """A GPU architecture that code is built for, such as sm_90a."""

    capability: Capability
    suffix: str = ""  # `a` unlocks one chip's own instructions, and `f` those of its family

    def __str__(self) -> str:
        return f"sm_{self.capability[0]}{self.capability[1]}{self.suffix}"

    @classmethod
    def of(cls, capability: Capability) -> "Target":
        """The target that enables every instruction of a GPU with this compute capability."""
        return cls(capability, "a" if capability >= (9, 0) else "")

    @classmethod
    def named_in(cls, text: str) -> list["Target"]:
        """List the targets that `text` mentions, such as `sm_90a` or `compute_80`."""
        return [cls((int(major), int(minor)), suffix) for _, major, minor, suffix in _NAME.findall(text)]

    @property
    def is_blackwell(self) -> bool:
        """Whether this target is Blackwell or newer."""
        return self.capability >= (10, 0)

    def runs_on(self, gpu: "Target", as_ptx: bool = False) -> bool:
        """Whether code built for this target runs on `gpu`, as machine code or else as PTX."""
        if self.suffix == "a":
            return self == Target.of(gpu.capability)
        any_major = as_ptx and not self.suffix
        return self.capability <= gpu.capability and (any_major or self.capability[0] == gpu.capability[0])


B200 = Target.of((10, 0))
HOPPER = Target.of((9, 0))


@dataclass(frozen=True)
class Choice:
    """nvcc's arguments, rewritten to name a single target."""

    arguments: list[str]
    moved_from: Target | None  # what the entry asked for, if it gets this GPU's target instead


@dataclass(frozen=True)
class _Image:
    """One piece of device code that nvcc is asked for."""

    front_end: Target
    code: Target
    is_ptx: bool


def choose(arguments: Sequence[str], gpu: Target, emulate: bool = True) -> Choice:
    """Reduce nvcc's arguments to one target: the one that the driver would load on `gpu`, or else `gpu`.

    Each further target would cost a whole pass of the compiler, and never run.
    """
    kept, values = _split_arguments(arguments)
    images = list(_images(values))
    foreign_ptxas = [t for t in Target.named_in(" ".join(values["ptxas"])) if not t.runs_on(gpu)]
    best = max(
        (image for image in images if image.code.runs_on(gpu, image.is_ptx)),
        key=lambda image: (not image.is_ptx, image.code.capability, ["", "f", "a"].index(image.code.suffix)),
        default=None,
    )
    newest = max([*(image.code for image in images), *foreign_ptxas], default=None)
    # Beside a target that is too new, an old one is only a fallback.
    too_new = newest is not None and newest.capability > gpu.capability
    only_fallback = best is not None and emulate and too_new and best.code.capability < gpu.capability
    if best is None or only_fallback or foreign_ptxas:
        front_end = gpu
        code = gpu
        moved_from = newest
    else:
        front_end = best.front_end
        moved_from = None
        code = Target(gpu.capability, best.code.suffix) if best.is_ptx else best.code
    for options in values["ptxas"]:
        kept += ["-Xptxas", _NAME.sub(str(code), options)]
    gencode = f"-gencode=arch={str(front_end).replace('sm', 'compute')},code={code}"
    return Choice([*kept, gencode], moved_from)


def _split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Separate the options that can name a target. Return the other arguments, and those options' values."""
    kept = []
    values: dict[str, list[str]] = {option: [] for option in _SPELLINGS.values()}
    rest = iter(arguments)
    for argument in rest:
        name, joined, value = argument.partition("=")
        if name in _SPELLINGS:
            values[_SPELLINGS[name]].append(value if joined else next(rest, ""))
        elif argument not in _LINK_TIME_OPTIMISATION:
            kept.append(argument)
    return kept, values


def _images(values: dict[str, list[str]]) -> Iterator[_Image]:
    """Yield the device code that the options ask for. `native` and `all` yield none, and so mean this GPU."""
    pairs = [value.partition("code=")[::2] for value in values["gencode"]]
    pairs += [(arch, " ".join(values["code"])) for arch in values["arch"][-1:]]
    for arch, codes in pairs:
        named = Target.named_in(arch)
        if not named:
            continue
        front_end = named[0]
        for found in _NAME.finditer(codes):
            yield _Image(front_end, Target.named_in(found[0])[0], is_ptx=found[1] == "compute")
        if not codes:
            # `-arch=sm_80` gives machine code and PTX, and `-arch=compute_80` only PTX.
            if "sm_" in arch:
                yield _Image(front_end, front_end, is_ptx=False)
            yield _Image(front_end, front_end, is_ptx=True)
