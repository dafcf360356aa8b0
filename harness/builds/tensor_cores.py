"""Building for tensor cores in software: the runtime, the second assembly, and the link."""

import functools
import re
import tempfile
from pathlib import Path

from harness.builds import toolkit
from harness.builds.artefacts import About, Artefacts, Key
from harness.builds.commands import CommandFailed, Commands
from harness.builds.resources import registers_in
from harness.compat.targets import HOPPER
from harness.compat.tcgen05 import RUNTIME, module
from harness.compat.tcgen05.lowering import NotEmulated

_BLACKWELL_TARGET = re.compile(r"(?<=[= \"])sm_10\d[af]?(?=[\" ])")
# The runtime's own stack and spills must not fail the second assembly.
_WARNINGS_AS_ERRORS = re.compile(r"(?<!\S)\"?(-Werror|--warning-as-error)\"?(?!\S)")


class TensorCoreBuild:
    """Takes PTX that was written for a B200 to machine code for Hopper."""

    def __init__(self, commands: Commands, artefacts: Artefacts) -> None:
        self._commands = commands
        self._artefacts = artefacts

    def runtime(self) -> str:
        """The runtime's PTX. It takes some seconds to compile, so it is cached with the entry's files."""
        nvcc = f"{toolkit.cuda_home()}/bin/nvcc"
        flags = ["-ptx", "-rdc=true", "-std=c++17", f"-arch={HOPPER}"]
        key = Key(flags, [], [toolkit.version_of(nvcc), *emulation_sources()])
        with tempfile.TemporaryDirectory(dir=self._commands.folder) as folder:
            output = Path(folder, "runtime.ptx")
            if not self._artefacts.fetch(key, output):
                own_flags_only = {"NVCC_PREPEND_FLAGS": "", "NVCC_APPEND_FLAGS": ""}
                self._commands.run(
                    [nvcc, *flags, str(RUNTIME / "runtime.cu"), "-o", str(output)], own_flags_only
                )
                self._artefacts.keep(key, output, About())
            return output.read_text()

    def assemble(self, file: Path, ptxas: str, source: Path) -> About:
        """Assemble `file` for a B200 with the command `ptxas`; then lower it, and assemble it for Hopper.

        The first assembly gives the errors and the resources that a B200 would. Raises NotEmulated.
        """
        log = self._commands.run(f"{ptxas} --verbose")
        lowered = module.lower(
            file.read_text(errors="replace"), self.runtime(), source.name, registers_in(log)
        )
        file.write_text(lowered.ptx)
        try:
            self._commands.run(_BLACKWELL_TARGET.sub(str(HOPPER), _WARNINGS_AS_ERRORS.sub("", ptxas)))
        except CommandFailed as failure:
            error = first_ptxas_error(failure)
            named = re.match(r"(?:Instruction|Feature|Modifier) '(.*?)' (?:not supported|requires)", error)
            raise NotEmulated(f"`{named[1]}`" if named else f"a form of code ({error:.150})") from None
        text = source.read_text(errors="replace")
        return About(log, ptx=lowered.ptx, lowered=dict(lowered.counts), sites=lowered.sites, source=text)


def first_ptxas_error(failure: CommandFailed) -> str:
    from_error_on = re.split(r"(?:error|fatal)\s*: ", str(failure), maxsplit=1)[-1]
    return from_error_on.partition("\n")[0]


def link_arguments() -> list[str]:
    """What a link needs, so that the entry's tensor maps are encoded by the runtime."""
    encode = RUNTIME / "encode.cpp"
    wrapped = [
        "cuTensorMapEncodeTiled",
        *re.findall(r"^WRAP_LOOK_UP\((\w+)\)", encode.read_text(), re.MULTILINE),
    ]
    flags = ["-fPIC", "-fvisibility=hidden", f"-I{toolkit.cuda_home()}/include", "-ldl"]
    return [str(encode), *flags, *(f"-Wl,--wrap={name}" for name in wrapped)]


@functools.cache
def emulation_sources() -> list[Path]:
    """The files that decide what the emulation builds, for a cache's key."""
    return sorted([*RUNTIME.parent.glob("*.py"), *RUNTIME.iterdir()])
