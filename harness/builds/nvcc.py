"""Compiling one CUDA file by the steps that nvcc would take, as its `--dryrun` lists them.

Taking them ourselves lets us look at the source once it is preprocessed, lower the PTX before ptxas sees
it, and run the host's front end beside the device's. Each of those two parses all of torch's headers.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.builds.artefacts import About
from harness.builds.commands import CommandFailed, Commands
from harness.builds.inputs import headers_in, own_code
from harness.compat import ptx

# Its threads go to further targets, and there are none; asking for them only hides each step's output.
_THREADS = re.compile(r"\0(-t|--threads)[=\0]?\d+(?=\0|$)")
_GENERATES_ID = " --gen_module_id_file"


class CudaCompilation:
    # nvcc would add these to its arguments. They may name a target, so the caller has done that already.
    FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")

    def __init__(self, commands: Commands, arguments: Sequence[str], scratch: Path) -> None:
        self._commands = commands
        self._scratch = scratch
        arguments = _THREADS.sub("", "\0".join(arguments)).split("\0")
        plan = commands.run(
            [*arguments, "--dryrun", "--keep", f"--keep-dir={scratch}"],
            dict.fromkeys(self.FLAG_VARIABLES, ""),
        )
        lines = re.findall(r"^#\$ (.*)$", plan, re.MULTILINE)
        settings = [re.fullmatch(r"(\w+)=(.*)", line) for line in lines]
        self._environment = {found[1]: found[2] for found in settings if found}
        self._steps: list[str] = [line for line, found in zip(lines, settings, strict=True) if not found]
        self._log = [line + "\n" for line in plan.splitlines() if not line.startswith("#$ ")]
        self._lowered: Counter[str] = Counter()
        self._ptx = ""

    def run(self, module_id: str, inspect: Callable[[str], None], lower: bool) -> About:
        """`inspect` gets the device's view of the entry's own code, and may raise."""
        host, device = self._take(" -E ", but="-D__CUDA_ARCH__="), self._take(" -E ")
        host_front, device_front = self._take("cudafe++"), self._take("cicc")
        # The two ends must agree on one name for the file, which is all that either waits for.
        for step in (host_front, device_front):
            self._value(step, "--module_id_file_name").write_text(module_id)
        depfiles = self._scratch / "host.d", self._scratch / "device.d"

        def for_the_host() -> None:
            self._run(f"{host} -MD -MF {shlex.quote(str(depfiles[0]))}")
            self._run(host_front.replace(_GENERATES_ID, ""))

        def for_the_device() -> None:
            self._run(f"{device} -MD -MF {shlex.quote(str(depfiles[1]))}")
            inspect(own_code(self._value(device, "-o"), self._commands.folder))
            self._run(device_front.replace(_GENERATES_ID, ""))
            self._assemble(self._value(device_front, "-o"), lower)

        self._commands.together([for_the_host, for_the_device])
        for step in self._steps:
            self._run(step)
        headers = {file for depfile in depfiles for file in headers_in(depfile, self._commands.folder)}
        return About("".join(self._log), sorted(headers), self._ptx, dict(self._lowered))

    def _assemble(self, file: Path, lower: bool) -> None:
        self._ptx = file.read_text(errors="replace")
        if lower:
            lowered, self._lowered = ptx.lower(self._ptx)
            if self._lowered:
                self._ptx = lowered
                file.write_text(lowered)
        self._run(self._take("ptxas ") + " --verbose")

    def _take(self, word: str, but: str | None = None) -> str:
        for step in self._steps:
            named = word in step if word.startswith(" ") else word in step.partition(" ")[0] + " "
            if named and not (but and but in step):
                self._steps.remove(step)
                return step
        raise CommandFailed(
            f"error: with these flags nvcc does not compile to an object (no {word.strip()} step)"
        )

    def _value(self, step: str, option: str) -> Path:
        words = shlex.split(step)
        return self._commands.folder / words[words.index(option) + 1]

    def _run(self, step: str) -> None:
        self._log.append(self._commands.run(step, self._environment))
