"""Compiles one CUDA file by running the steps that `nvcc --dryrun` lists.

Running them ourselves lets us inspect the preprocessed source, lower the PTX before ptxas sees it, and run
the host and device front ends in parallel. Each of those two parses all of torch's headers.
"""

import dataclasses
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.builds.artefacts import About
from harness.builds.commands import CommandFailed, Commands
from harness.builds.inputs import Preprocessed, headers_in
from harness.builds.tensor_cores import TensorCoreBuild
from harness.compat import ptx

# nvcc's threads compile extra targets, and there are none; the option would only hide each step's output.
_THREADS = re.compile(r"\0(-t|--threads)[=\0]?\d+(?=\0|$)")
_IMAGE_TARGET = re.compile(r"(?<=kind=elf,sm=)\w+")
_GENERATES_ID = " --gen_module_id_file"


class CudaCompilation:
    """The compilation of one CUDA source file, step by step."""

    # nvcc would add these to its arguments. They may name a target, so the caller has done that already.
    FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")

    def __init__(self, commands: Commands, arguments: Sequence[str], source: Path, scratch: Path) -> None:
        self._commands = commands
        self._source = source
        self._host_depfile = scratch / "host.d"
        self._device_depfile = scratch / "device.d"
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
        self._about = About()

    def run(
        self,
        module_id: str,
        inspect: Callable[[str], None],
        lower: bool,
        tensor_cores: TensorCoreBuild | None,
    ) -> About:
        """Compile the file. With `tensor_cores`, what is compiled for a B200 ends as code for Hopper.

        `inspect` gets the entry's own code, preprocessed for the device, and may raise.
        """
        host = self._pop_step(" -E ", unless="-D__CUDA_ARCH__=")
        device = self._pop_step(" -E ")
        host_front = self._pop_step("cudafe++")
        device_front = self._pop_step("cicc")
        # The front ends depend on each other only for the module id, so writing it frees both to start.
        for step in (host_front, device_front):
            self._option_path(step, "--module_id_file_name").write_text(module_id)
        file = self._option_path(device_front, "-o")
        ptxas = self._pop_step("ptxas ")

        def host_steps() -> None:
            self._run(f"{host} -MD -MF {shlex.quote(str(self._host_depfile))}")
            self._run(host_front.replace(_GENERATES_ID, ""))

        def device_steps() -> None:
            self._run(f"{device} -MD -MF {shlex.quote(str(self._device_depfile))}")
            inspect(Preprocessed(self._option_path(device, "-o"), self._commands.folder).own_code)
            self._run(device_front.replace(_GENERATES_ID, ""))
            if not tensor_cores:
                self._assemble(file, ptxas, lower)

        jobs: list[Callable[[], object]] = [host_steps, device_steps]
        if tensor_cores:
            jobs.append(tensor_cores.runtime)
        self._commands.together(jobs)
        if tensor_cores:
            command = f"PATH={shlex.quote(self._environment['PATH'])} {ptxas}"
            self._about = tensor_cores.assemble(file, command, self._source)
            self._steps = [_IMAGE_TARGET.sub("90a", step) for step in self._steps]
        for step in self._steps:
            self._run(step)
        return dataclasses.replace(
            self._about, log="".join([*self._log, self._about.log]), headers=self.headers()
        )

    def headers(self) -> list[str]:
        """The headers that it has read so far."""
        depfiles = filter(Path.exists, (self._host_depfile, self._device_depfile))
        return sorted({file for depfile in depfiles for file in headers_in(depfile, self._commands.folder)})

    def _assemble(self, file: Path, ptxas: str, lower: bool) -> None:
        self._about = About(ptx=file.read_text(errors="replace"))
        if lower:
            lowered, counts = ptx.lower(self._about.ptx)
            if counts:
                self._about = About(ptx=lowered, lowered=dict(counts))
                file.write_text(lowered)
        self._run(f"{ptxas} --verbose")

    def _pop_step(self, word: str, unless: str | None = None) -> str:
        """Take out the first step whose program has `word` in its name, and which lacks `unless`.

        A word that begins with a space is an option, and is looked for in the whole step.
        """
        for step in self._steps:
            program = step.partition(" ")[0]
            searched = step if word.startswith(" ") else f"{program} "
            is_excluded = unless is not None and unless in step
            if word in searched and not is_excluded:
                self._steps.remove(step)
                return step
        raise CommandFailed(
            f"error: with these flags nvcc does not compile to an object (no {word.strip()} step)"
        )

    def _option_path(self, step: str, option: str) -> Path:
        words = shlex.split(step)
        return self._commands.folder / words[words.index(option) + 1]

    def _run(self, step: str) -> None:
        self._log.append(self._commands.run(step, self._environment))
