"""Carrying out the build file that torch has written, in place of ninja.

ninja goes by times and paths, which differ at every run; this goes by content.
"""

import dataclasses
import functools
import json
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.builds import inputs, toolkit
from harness.builds.artefacts import About, Artefacts, Key
from harness.builds.commands import CommandFailed, Commands
from harness.builds.nvcc import CudaCompilation
from harness.compat import features, targets
from harness.compat.notes import Notes
from harness.compat.targets import Target
from harness.model import emulation

_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "NVCC_CCBIN")
_LIBRARY_MISSING = re.compile(r"fatal error: (cutlass/|cute/|cublas)\S*: No such file")
_GUARD = re.compile(r"error: #error|static.?assert\W+\d{3}\s*>=?\s*1\d{3}")


@dataclass(frozen=True)
class Setting:
    gpu: Target | None
    emulate: bool
    link: bool
    cache: Path
    cutlass: Path | None

    @property
    def lowers(self) -> bool:
        return self.emulate and self.gpu is not None and not self.gpu.is_blackwell


@dataclass(frozen=True)
class _Edge:
    arguments: list[str]
    source: Path  # a link's first object
    output: Path
    is_cuda: bool = False


class Build:
    def __init__(self, folder: Path, setting: Setting, notes: Notes) -> None:
        self._folder = folder
        self._setting = setting
        self._notes = notes
        self._commands = Commands(folder)
        self._artefacts = Artefacts(setting.cache)

    def run(self, compiling: AbstractContextManager[None]) -> list[About]:
        """One for each source. `compiling` is entered only if the cache lacks something."""
        edges = [
            *map(self._for_cuda, self._edges("cuda_compile")),
            *map(self._for_host, self._edges("compile")),
        ]
        found = [self._fetch(edge) for edge in edges]
        if not all(found):
            with compiling:
                found = [*self._compile_all(edges, found)]
        for edge in self._edges("link") if self._setting.link else ():
            self._link(edge)
        self._artefacts.trim()
        abouts = [about for about in found if about]
        self._take_notes(edges, abouts)
        return abouts

    def _edges(self, rule: str) -> list[_Edge]:
        edges = []
        for edge in json.loads(self._commands.run(["ninja", "-t", "compdb", rule])):
            # Split by a shell, since flags are written for one.
            arguments = self._commands.run(f"printf '%s\\0' {edge['command']}").split("\0")[:-1]
            edges.append(_Edge(arguments, self._folder / edge["file"], self._folder / edge["output"]))
        return edges

    def _for_host(self, edge: _Edge) -> _Edge:
        own = ["-MD" if argument == "-MMD" else argument for argument in edge.arguments]  # -isystem's too
        arguments = [*own, *toolkit.extra_includes(self._setting.cutlass)]
        return dataclasses.replace(edge, arguments=arguments)

    def _for_cuda(self, edge: _Edge) -> _Edge:
        gpu, emulate = self._setting.gpu, self._setting.emulate
        assert gpu is not None
        nvcc, *flags = edge.arguments
        if "-MD" in flags:  # `-MD -MF FILE`, which only nvcc itself can carry out
            del flags[flags.index("-MD") : flags.index("-MD") + 3]
        before, after = (shlex.split(os.environ.get(name, "")) for name in CudaCompilation.FLAG_VARIABLES)
        choice = targets.choose([*before, *flags, *after], gpu, emulate)
        if choice.moved_from and not emulate:
            raise self._notes.refuse(f"it is built for {choice.moved_from}, not {gpu} (--no-emulation)")
        if choice.moved_from:
            self._notes.rewrote(emulation.RETARGET, f"{choice.moved_from} built as {gpu}")
        arguments = [nvcc, *choice.arguments, *toolkit.extra_includes(self._setting.cutlass)]
        return _Edge(arguments, edge.source, edge.output, is_cuda=True)

    def _key(self, edge: _Edge) -> Key:
        lowering = edge.is_cuda and self._setting.lowers and emulation.VERSIONS[emulation.LOWERED]
        compilers = map(toolkit.version_of, (edge.arguments[0], "gcc"))
        toolchain = [*compilers, torch.__version__, sys.version, str(lowering)]
        searched = [os.environ.get(name, "") for name in _SEARCH_PATHS]
        files = inputs.files_named(edge.arguments, self._folder)
        return Key(edge.arguments, [self._folder, edge.source.parent], [*toolchain, *searched, *files])

    def _fetch(self, edge: _Edge) -> About | None:
        return self._artefacts.fetch(self._key(edge), edge.output)

    def _compile_all(self, edges: Sequence[_Edge], found: Sequence[About | None]) -> list[About]:
        jobs = [functools.partial(self._compile, *pair) for pair in zip(edges, found, strict=True)]
        try:
            return self._commands.together(jobs)
        except CommandFailed as failure:
            gpu, source = self._setting.gpu, "\n".join(_text(edge.source) for edge in edges)
            if _LIBRARY_MISSING.search(str(failure)):  # which is no matter, if this GPU could never use it
                self._inspect(source)
            if gpu and _GUARD.search(str(failure)) and features.dormant_feature(source, gpu):
                reason = features.needs("a guard on `__CUDA_ARCH__`", features.ANY_BLACKWELL, gpu)
                raise self._notes.refuse(reason) from None
            raise

    def _compile(self, edge: _Edge, found: About | None) -> About:
        if found:
            return found
        key = self._key(edge)
        about = self._compile_cuda(edge, key) if edge.is_cuda else self._compile_host(edge)
        self._artefacts.keep(key, edge.output, about)
        return about

    def _compile_cuda(self, edge: _Edge, key: Key) -> About:
        scratch = edge.output.with_suffix(".steps")
        scratch.mkdir(exist_ok=True)
        compilation = CudaCompilation(self._commands, edge.arguments, scratch)
        return compilation.run(f"_{key.name[:16]}", self._inspect, self._setting.lowers)

    def _compile_host(self, edge: _Edge) -> About:
        if self._setting.gpu and features.missing_feature(_text(edge.source), self._setting.gpu):
            self._commands.run([*edge.arguments, "-E"])  # it may stand under an `#if`
            self._inspect(inputs.own_code(edge.output, self._folder))
        log = self._commands.run(edge.arguments)
        return About(log, inputs.headers_in(Path(f"{edge.output}.d"), self._folder))

    def _link(self, edge: _Edge) -> None:
        if not self._fetch(edge):
            self._commands.run(edge.arguments)
            self._artefacts.keep(self._key(edge), edge.output, About())

    def _inspect(self, code: str) -> None:
        if self._setting.gpu and (missing := features.missing_feature(code, self._setting.gpu)):
            raise self._notes.refuse(missing)

    def _take_notes(self, edges: Sequence[_Edge], abouts: Sequence[About]) -> None:
        for opcode, count in sorted(sum((Counter(about.lowered) for about in abouts), Counter()).items()):
            self._notes.rewrote(emulation.LOWERED, f"{opcode} lowered ×{count}")
        for edge in edges:
            if self._setting.gpu and (
                left := features.dormant_feature(_text(edge.source), self._setting.gpu)
            ):
                self._notes.obstacle = left


def _text(file: Path) -> str:
    return file.read_text(errors="replace")
