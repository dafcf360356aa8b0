"""Hooks into torch's extension builder, which both `load_inline` and `load` call."""

import inspect
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from harness.builds import diagnostics, toolkit
from harness.builds.artefacts import About
from harness.builds.bindings import read_shared_headers
from harness.builds.builder import Build, Setting
from harness.builds.commands import CommandFailed
from harness.builds.entry_files import EntryFiles
from harness.compat.notes import Notes
from harness.model.verdict import Failure, Verdict

# Called for each extension with its name, and either what was compiled or why the build failed.
Listener = Callable[[str, Sequence[About] | Failure], None]
# The private functions of torch's builder that we wrap or replace, each with the parameters that we rely on.
_HOOKS = {
    "_jit_compile": {"name", "sources", "extra_ldflags", "build_directory", "with_cuda"},
    "_run_ninja_build": {"build_directory", "verbose", "error_prefix"},
    "_get_cuda_arch_flags": {"cflags"},
    "_import_module_from_library": {"module_name", "path", "is_python_module"},
}


def has_hooks() -> bool:
    """Whether this torch's builder is made as we expect. Only `_jit_compile` may have more parameters."""
    for name, expected in _HOOKS.items():
        function = getattr(cpp_extension, name, None)
        parameters = set(inspect.signature(function).parameters) if function else set()
        if not (parameters >= expected if name == "_jit_compile" else parameters == expected):
            return False
    return True


class ExtensionBuilds:
    """Patches torch to build an entry's extensions for this GPU.

    It remembers why each build failed, while the entry sees a plain exception.
    """

    def __init__(
        self,
        setting: Setting,
        notes: Notes,
        compiling: Callable[[str], AbstractContextManager[None]],
        listener: Listener | None,
    ) -> None:
        self._setting = setting
        self._notes = notes
        self._compiling = compiling
        self._listener: Listener = listener or (lambda name, outcome: None)
        self._entry = EntryFiles()
        self._failures: list[tuple[BaseException, Failure]] = []
        self._has_hooks = has_hooks()
        if self._has_hooks:
            self._original_compile = cpp_extension._jit_compile
            self._original_arch_flags = cpp_extension._get_cuda_arch_flags
            cpp_extension._jit_compile = self._jit_compile
            cpp_extension._run_ninja_build = self._build
            cpp_extension._get_cuda_arch_flags = self._arch_flags
        else:
            cpp_extension.load = self._plainly(cpp_extension.load)
            cpp_extension.load_inline = self._plainly(cpp_extension.load_inline)
        os.environ["TORCH_NO_COMPILER_WRAPPER"] = "1"  # such as ccache, which would hide the compiler
        self._started_at = time.time()
        home = toolkit.cuda_home() if setting.gpu else None
        if home:
            cpp_extension.CUDA_HOME = str(home)  # entries read it, and a CPU build of torch has none
        if setting.cutlass:
            os.environ["CUTLASS_PATH"] = str(setting.cutlass)

    def failure_behind(self, error: BaseException) -> Failure | None:
        """The build failure that caused `error`, if one did."""
        return next((failure for raised, failure in self._failures if raised is error), None)

    def look_at_toolchain(self) -> None:
        """Do now the part of a build that is the same for every entry, and that a cached one needs too."""
        for compiler in ("gcc", cpp_extension.get_cxx_compiler(), f"{cpp_extension.CUDA_HOME}/bin/nvcc"):
            toolkit.version_of(compiler)
        if self._setting.bindings:
            read_shared_headers(self._setting.bindings)

    def precompile_bindings(self) -> None:
        """Have torch write the build file of an empty extension, and precompile with the flags in it."""

        def precompile(build_directory: str, verbose: bool, error_prefix: str) -> None:
            Build(Path(build_directory).resolve(), self._setting, self._notes).precompile_bindings()

        if self._has_hooks:
            cpp_extension._run_ninja_build = precompile
            cpp_extension.load_inline("bindings", "", functions=[])

    def _plainly(self, load: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap one of torch's public functions, which then builds as it would anywhere else."""
        cause = f"torch {torch.__version__} lacks the private functions that kernelrank builds through"

        def plain_load(name: str, *args: Any, **kwargs: Any) -> Any:
            if not self._setting.link:
                raise self._notes.refuse(f"`check` cannot compile an extension, since {cause}")
            self._notes.diagnose(f"{cause}, so it was built the plain way: slower, and with no emulation")
            try:
                with self._compiling(name):
                    return load(name, *args, **kwargs)
            except (RuntimeError, ImportError) as error:
                self._failures.append((error, Failure(Verdict.BUILD_ERROR, str(error))))
                raise

        return plain_load

    def _jit_compile(self, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(self._original_compile).bind(*args, **kwargs).arguments
        sources = [os.fspath(source) for source in call["sources"]]
        call["sources"] = sources
        try:
            if call["with_cuda"] or any(source.endswith((".cu", ".cuh")) for source in sources):
                call["extra_ldflags"] = self._prepare_cuda(call["extra_ldflags"] or ())
            for source in sources:
                _fix_cutlass_includes(Path(source))
            self._break_stale_lock(Path(call["build_directory"], "lock"))
            return self._original_compile(**call)
        except (RuntimeError, ImportError) as error:
            obstacle = self._notes.obstacle
            if obstacle and str(error) == obstacle.text:
                failure = Failure.unsupported(obstacle)
            else:
                place = diagnostics.Place(self._entry, Path(call["build_directory"]), self._setting)
                failure = diagnostics.build_failure(str(error), place)
            self._failures.append((error, failure))
            self._listener(call["name"], failure)
            raise

    def _break_stale_lock(self, lock: Path) -> None:
        """Remove a lock left by a killed build, on which torch would wait forever."""
        with suppress(OSError):
            if lock.stat().st_mtime < self._started_at:
                lock.unlink()

    def _prepare_cuda(self, link_flags: Sequence[str]) -> list[str]:
        """Check that CUDA code can be built, and complete the entry's flags for the linker."""
        if self._setting.gpu is None:
            raise self._notes.refuse(
                "it builds a CUDA extension, which needs an NVIDIA GPU; `check` compiles it without one"
            )
        home = toolkit.cuda_home()
        if home is None:
            raise self._notes.refuse("it needs nvcc; install the CUDA toolkit, or set CUDA_HOME")
        cpp_extension.CUDA_HOME = str(home)
        stubs = f"-L{home}/lib64/stubs"  # for -lcuda, where the driver has no libcuda.so symlink
        return [*(found for flag in link_flags for found in toolkit.link_flags(flag, home)), stubs]

    def _arch_flags(self, cflags: list[str] | None = None) -> list[str]:
        """Return only the architecture flags that the entry asked for.

        torch would otherwise query a GPU, and there may be none.
        """
        named = os.environ.get("TORCH_CUDA_ARCH_LIST", "") not in ("", "native")
        return self._original_arch_flags(cflags) if named else []

    def _build(self, build_directory: str, verbose: bool, error_prefix: str) -> None:
        folder = Path(build_directory).resolve()
        try:
            build = Build(folder, self._setting, self._notes, self._entry.hidden_build_inputs)
            abouts = build.run(self._compiling(folder.name))
        except (CommandFailed, OSError) as error:
            raise RuntimeError(f"{error_prefix}: {error}") from None
        if verbose:
            print("".join(about.log for about in abouts), end="")
        self._listener(folder.name, abouts)


def _fix_cutlass_includes(source: Path) -> None:
    with suppress(OSError, UnicodeError):
        text = source.read_text()
        fixed = toolkit.without_absolute_cutlass(text)
        if fixed != text:
            source.write_text(fixed)
