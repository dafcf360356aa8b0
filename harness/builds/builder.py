"""Runs the build file that torch has written, in place of ninja.

ninja decides what to rebuild from timestamps and paths, which differ at every run. This decides from content.
"""

import dataclasses
import functools
import json
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.builds import failures, inputs, tensor_cores, toolkit
from harness.builds.artefacts import About, Artefacts, Key
from harness.builds.bindings import Bindings
from harness.builds.commands import CommandFailed, Commands
from harness.builds.nvcc import CudaCompilation
from harness.builds.slim_headers import SlimHeaders, flags_for, write_headers
from harness.compat import features, targets
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.compat.tcgen05.lowering import NotEmulated
from harness.model import emulation
from harness.model.obstacle import Obstacle

_FULL_HEADERS = "KERNELRANK_FULL_HEADERS"
_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "NVCC_CCBIN", _FULL_HEADERS)
_LIBRARY_MISSING = re.compile(r"fatal error: (cutlass/|cute/|cublas)\S*: No such file")
_PTXAS_ERROR = re.compile(r"^ptxas\b.*\b(error|fatal)\b", re.MULTILINE)
_ARCH_GUARD_ERROR = re.compile(r"error: #error|static.?assert\W+\d{3}\s*>=?\s*1\d{3}")


@dataclass(frozen=True)
class Setting:
    """What extensions are built for, and where the cache and CUTLASS are."""

    gpu: Target | None
    emulate: bool
    link: bool
    cache: Path
    cutlass: Path | None
    tensor_cores: bool = False  # whether code for a B200 is built as it is, on tensor cores in software
    bindings: Path | None = None  # the folder of the precompiled headers that all entries share

    @property
    def lowers(self) -> bool:
        """Whether Blackwell's PTX instructions are rewritten for an older GPU."""
        return self.emulate and self.gpu is not None and not self.gpu.is_blackwell


@dataclass(frozen=True)
class _Step:
    """One compile or link command from the build file."""

    arguments: list[str]
    source: Path  # for a link, the first object file
    output: Path
    is_cuda: bool = False
    tensor_cores: bool = False


class Build:
    """The build of one extension: compiles what the cache lacks, then links."""

    def __init__(
        self, folder: Path, setting: Setting, notes: Notes, hidden_inputs: Sequence[str] = ()
    ) -> None:
        """`hidden_inputs` are texts that the results depend on, besides the files that are compiled."""
        self._folder = folder
        self._hidden_inputs = hidden_inputs
        self._setting = setting
        self._notes = notes
        self._commands = Commands(folder)
        self._artefacts = Artefacts(setting.cache)

    def run(self, compiling: AbstractContextManager[None]) -> list[About]:
        """Build, and return an `About` for each source. `compiling` is entered only on a cache miss."""
        steps = [
            *map(self._for_cuda, self._steps("cuda_compile")),
            *map(self._for_host, self._steps("compile")),
        ]
        found = [self._fetch(step) for step in steps]
        for about in found:
            obstacle = about and Obstacle.from_json(about.obstacle)
            if obstacle:
                raise self._notes.refuse(obstacle)
        if not all(about and not about.error for about in found):
            with compiling:
                found = [*self._compile_all(steps, found)]
        if self._setting.link:
            for step in self._steps("link"):
                extra = tensor_cores.link_arguments() if self._setting.tensor_cores else []
                self._link(dataclasses.replace(step, arguments=[*step.arguments, *extra]))
        self._artefacts.trim()
        abouts = [about for about in found if about]
        self._record_notes(steps, abouts)
        return abouts

    def precompile_bindings(self) -> None:
        """In place of a build, precompile the headers of its one host file for all entries."""
        assert self._setting.bindings is not None
        [step] = map(self._for_host, self._steps("compile"))
        own = {"-c", str(step.source), "-o", step.output.name, "-MD", "-MF", f"{step.output.name}.d"}
        own.add(f"-DTORCH_EXTENSION_NAME={self._folder.name}")
        command = [argument for argument in step.arguments if argument not in own]
        bindings = Bindings(self._setting.bindings, command[0], SlimHeaders(step.source).texts())
        bindings.precompile(self._commands, command)

    def _steps(self, rule: str) -> list[_Step]:
        steps = []
        for step in json.loads(self._commands.run(["ninja", "-t", "compdb", rule])):
            # Split by a shell, since flags are written for one.
            arguments = self._commands.run(f"printf '%s\\0' {step['command']}").split("\0")[:-1]
            steps.append(_Step(arguments, self._folder / step["file"], self._folder / step["output"]))
        return steps

    def _for_host(self, step: _Step) -> _Step:
        # Unlike -MMD, -MD also lists the headers found through -isystem.
        own = ["-MD" if argument == "-MMD" else argument for argument in step.arguments]
        arguments = [*own, *toolkit.extra_includes(self._setting.cutlass)]
        return dataclasses.replace(step, arguments=arguments)

    def _for_cuda(self, step: _Step) -> _Step:
        gpu = self._setting.gpu
        emulate = self._setting.emulate
        assert gpu is not None
        nvcc, *flags = step.arguments
        # `-MD -MF FILE`, which only nvcc itself can carry out. torch 2.9 spells it out.
        for spelling in {"-MD", "--generate-dependencies-with-compile"}.intersection(flags):
            start = flags.index(spelling)
            del flags[start : start + 3]
        before, after = (shlex.split(os.environ.get(name, "")) for name in CudaCompilation.FLAG_VARIABLES)
        flags = [*before, *flags, *after]
        choice = targets.choose(flags, gpu, emulate)
        if choice.moved_from and not emulate:
            raise self._notes.refuse(f"it is built for {choice.moved_from}, not {gpu} (--no-emulation)")
        named = Target.named_in(" ".join(flags))
        for_blackwell = not named or any(target.is_blackwell for target in named)
        emulated = self._setting.tensor_cores and bool(
            for_blackwell or features.dormant_feature(inputs.text_of(step.source), gpu)
        )
        if emulated:
            # With line information, a fault can be traced to the entry's source.
            choice = targets.choose([*flags, "--generate-line-info"], targets.B200)
        elif choice.moved_from:
            self._notes.rewrote(emulation.RETARGET, f"{choice.moved_from} built as {gpu}")
        arguments = [nvcc, *choice.arguments, *toolkit.extra_includes(self._setting.cutlass)]
        return _Step(arguments, step.source, step.output, is_cuda=True, tensor_cores=emulated)

    def _key(self, step: _Step) -> Key:
        lowering = step.is_cuda and self._setting.lowers and emulation.VERSIONS[emulation.LOWERED]
        compilers = map(toolkit.version_of, (step.arguments[0], "gcc"))
        toolchain = [*compilers, torch.__version__, sys.version, str(lowering)]
        variables = [os.environ.get(name, "") for name in _VARIABLES]
        files = inputs.files_named(step.arguments, self._folder)
        files += tensor_cores.emulation_sources() if self._setting.tensor_cores else []
        others: list[str | Path] = [*toolchain, *variables, *self._hidden_inputs, *files]
        return Key(step.arguments, [self._folder, step.source.parent], others)

    def _fetch(self, step: _Step) -> About | None:
        return self._artefacts.fetch(self._key(step), step.output)

    def _compile_all(self, steps: Sequence[_Step], found: Sequence[About | None]) -> list[About]:
        jobs = [functools.partial(self._compile, *pair) for pair in zip(steps, found, strict=True)]
        try:
            for about in found:
                if about and about.error:
                    raise CommandFailed(about.error)
            return self._commands.together(jobs)
        except CommandFailed as failure:
            gpu = self._setting.gpu
            source = "\n".join(inputs.text_of(step.source) for step in steps)
            if _LIBRARY_MISSING.search(str(failure)):  # irrelevant if this GPU could not use the library
                self._require_features(source)
            if gpu and _ARCH_GUARD_ERROR.search(str(failure)) and features.dormant_feature(source, gpu):
                guard = features.needs("a guard on `__CUDA_ARCH__`", features.ANY_BLACKWELL, gpu)
                raise self._notes.refuse(self._missing_feature(source) or guard) from None
            raise

    def _compile(self, step: _Step, found: About | None) -> About:
        if found:
            return found
        key = self._key(step)
        preprocessed = functools.cache(functools.partial(self._preprocess, step))
        try:
            about = self._with_slim_headers(step, key, preprocessed)
            about = about or self._run_compiler(step, key, self._commands)
        except CommandFailed as failure:
            if failures.is_fault_of(step.source, str(failure)):
                with suppress(CommandFailed):
                    headers = preprocessed().headers
                    step.output.touch()
                    self._artefacts.keep(key, step.output, About(headers=headers, error=str(failure)))
            raise
        self._artefacts.keep(key, step.output, about)
        return about

    def _preprocess(self, step: _Step) -> inputs.Preprocessed:
        """Preprocess a source, and keep the definitions of macros."""
        output = step.output.with_suffix(".whole")
        arguments = [str(output) if it == step.output.name else it for it in step.arguments if it != "-c"]
        keep_macros = ["-Xcompiler", "-dD"] if step.is_cuda else ["-dD"]
        no_flags = dict.fromkeys(CudaCompilation.FLAG_VARIABLES, "")
        Commands(self._folder).run([*arguments, "-E", *keep_macros], no_flags)
        return inputs.Preprocessed(output, self._folder)

    def _with_slim_headers(
        self, step: _Step, key: Key, preprocessed: Callable[[], inputs.Preprocessed]
    ) -> About | None:
        """Compile with stand-ins for torch's headers. None if the real ones are needed, or may be."""
        if os.environ.get(_FULL_HEADERS):
            return None
        headers = SlimHeaders(step.source)
        if not headers.may_serve:
            return None
        compiler, *flags = step.arguments
        folder, precompiled = self._stand_ins(step, headers.texts())
        slim = dataclasses.replace(step, arguments=[compiler, *flags_for(folder), *flags])
        try:
            about = self._run_compiler(slim, key, self._commands.attempt())
        except CommandFailed as failure:
            if _PTXAS_ERROR.search(str(failure)):  # which comes after all parsing
                raise

            @functools.cache
            def missed_macros() -> bool:
                slim_output = self._preprocess(slim)
                missing = preprocessed().library_macros - slim_output.library_macros
                return not missing.isdisjoint(re.findall(r"\w+", slim_output.own_code))

            certain = ""
            if failures.is_fault_of(step.source, str(failure)):
                with suppress(CommandFailed):
                    certain = failures.certain_part(
                        str(failure), lambda: preprocessed().library_code, missed_macros
                    )
            if certain and headers.have_served(preprocessed().headers):
                raise CommandFailed(certain) from None
            return None
        if not headers.have_served(about.headers):
            return None
        return dataclasses.replace(about, headers=sorted({*about.headers, *headers.originals, *precompiled}))

    def _stand_ins(self, step: _Step, texts: Mapping[str, str]) -> tuple[Path, list[str]]:
        """Their folder, and the headers that are precompiled there, which gcc does not list as read."""
        if self._setting.bindings and not step.is_cuda:
            bindings = Bindings(self._setting.bindings, step.arguments[0], texts)
            precompiled = bindings.precompiled_headers()
            if precompiled:
                return bindings.folder, precompiled
        folder = step.output.with_suffix(inputs.SLIM_SUFFIX)
        write_headers(folder, texts)
        return folder, []

    def _run_compiler(self, step: _Step, key: Key, commands: Commands) -> About:
        if step.is_cuda:
            return self._compile_cuda(step, key, commands)
        return self._compile_host(step, commands)

    def _compile_cuda(self, step: _Step, key: Key, commands: Commands) -> About:
        scratch = step.output.with_suffix(".steps")
        scratch.mkdir(exist_ok=True)
        compilation = CudaCompilation(commands, step.arguments, step.source, scratch)

        def inspect(code: str) -> None:
            missing = self._missing_feature(code)
            if missing:
                # Kept, since preprocessing takes seconds, and each run of an emulated entry begins with this.
                step.output.touch()
                about = About(headers=compilation.headers(), obstacle=missing.to_json())
                self._artefacts.keep(key, step.output, about)
                raise self._notes.refuse(missing)

        emulator = tensor_cores.TensorCoreBuild(commands, self._artefacts) if step.tensor_cores else None
        try:
            return compilation.run(f"_{key.name[:16]}", inspect, self._setting.lowers, emulator)
        except NotEmulated as lacking:
            raise self._notes.refuse(lacking.reason) from None

    def _compile_host(self, step: _Step, commands: Commands) -> About:
        if self._missing_feature(inputs.text_of(step.source)):
            commands.run([*step.arguments, "-E"])  # preprocess, since an `#if` may exclude it
            self._require_features(inputs.Preprocessed(step.output, self._folder).own_code)
        log = commands.run(step.arguments)
        return About(log, inputs.headers_in(Path(f"{step.output}.d"), self._folder))

    def _link(self, step: _Step) -> None:
        if not self._fetch(step):
            self._commands.run(step.arguments)
            self._artefacts.keep(self._key(step), step.output, About())

    def _missing_feature(self, code: str) -> Obstacle | None:
        gpu = self._setting.gpu
        return features.missing_feature(code, gpu, self._setting.tensor_cores) if gpu else None

    def _require_features(self, code: str) -> None:
        missing = self._missing_feature(code)
        if missing:
            raise self._notes.refuse(missing)

    def _record_notes(self, steps: Sequence[_Step], abouts: Sequence[About]) -> None:
        lowered: Counter[str] = Counter()
        for about in abouts:
            lowered += Counter(about.lowered)
        for opcode, count in sorted(lowered.items()):
            self._notes.rewrote(emulation.LOWERED, f"{opcode} lowered ×{count}")
        gpu = self._setting.gpu
        if gpu is None or self._setting.tensor_cores:
            return
        for step in steps:
            compiled_out = features.dormant_feature(inputs.text_of(step.source), gpu)
            if compiled_out:
                self._notes.obstacle = compiled_out
