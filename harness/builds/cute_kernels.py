"""Hooks into the CuTe DSL, which compiles its kernels inside the entry's process."""

import importlib
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch

from harness.builds import toolkit
from harness.builds.artefacts import About, Artefacts
from harness.builds.builder import Setting
from harness.builds.commands import CommandFailed, Commands
from harness.builds.extensions import Listener
from harness.builds.resources import assembled
from harness.builds.tensor_cores import TensorCoreBuild, first_ptxas_error
from harness.compat.notes import Notes
from harness.compat.targets import B200
from harness.compat.tcgen05.lowering import NotEmulated
from harness.compat.tcgen05.sites import without_library_lines
from harness.model.bundle import MAIN

_DUMP_OPTION = re.compile(r"dump-ptx-path='([^']*)'")
# The variable of the DSL's host code that holds the machine code.
_BINARY = '"kernels_binary"'


def announce_cute_builds(compiling: Callable[[str], AbstractContextManager[None]]) -> None:
    """Have each `cute.compile` run inside `compiling`, if the entry has imported the DSL.

    This does not import it, since an entry may have variables to set first.
    """
    compiler: Any = getattr(sys.modules.get("cutlass.base_dsl.compiler"), "CompileCallable", None)
    if compiler is None:
        return
    original = compiler.__call__

    def announced(*args: Any, **kwargs: Any) -> Any:
        compiler.__call__ = original  # one compilation may begin another
        try:
            with compiling("a CuTe DSL kernel"):
                return original(*args, **kwargs)
        finally:
            compiler.__call__ = announced

    compiler.__call__ = announced


class CuteBuilds:
    """Takes the PTX of each kernel that the DSL compiles: to report it, or to lower it for Hopper."""

    def __init__(self, setting: Setting, notes: Notes, listener: Listener) -> None:
        self._setting = setting
        self._notes = notes
        self._listener = listener
        os.environ["CUTE_DSL_ARCH"] = str(B200 if setting.tensor_cores else setting.gpu)
        # A kernel that came from the DSL's own cache would not pass through here.
        os.environ.update(CUTE_DSL_DISABLE_FILE_CACHING="1", CUTE_DSL_LINEINFO="1")
        self._compiler = importlib.import_module("cutlass.base_dsl.compiler").Compiler
        original = self._compiler.compile
        self._compiler.compile = lambda *args, **kwargs: self._compile(original, *args, **kwargs)
        _answer_from_torch(importlib.import_module("cutlass.utils").HardwareInfo)

    def launch_nothing(self, on_launch: Callable[..., Any]) -> None:
        """Have `on_launch` called in place of each compiled function, for a machine with no GPU."""
        self._compiler.jit = MagicMock()
        function = importlib.import_module("cutlass.base_dsl.jit_executor").JitCompiledFunction
        function.__call__ = function.run_compiled_program = on_launch

    def _compile(
        self,
        original: Callable[..., Any],
        compiler: Any,
        module: Any,
        pipeline: str,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            asked = _DUMP_OPTION.search(pipeline)
            if asked:
                stem = Path(asked[1])
            else:
                stem = Path(folder, "kernel")
                pipeline = pipeline.replace("{", f"{{dump-ptx-path='{stem}' ", 1)
            # Later releases return the compiled module, and earlier ones only change it.
            returned = original(compiler, module, pipeline, *args, **kwargs)
            compiled = module if returned is None else returned
            for dumped in stem.parent.glob(f"{stem.name}.sm_*.ptx"):  # none for a function with no kernel
                self._listener("cute", [self._assemble(dumped, compiled, Path(folder))])
        return returned

    def _assemble(self, dumped: Path, module: Any, folder: Path) -> About:
        """Assemble a kernel with the toolkit's ptxas, which may be older than the DSL's own."""
        ptxas = self._tool("ptxas")
        version = toolkit.newest_ptx_version(ptxas)
        ptx = dumped.read_text(errors="replace").rstrip("\0")
        ptx = re.sub(r"\.version\s+\S+", f".version {version}", ptx, count=1)
        target = dumped.suffixes[-2].removeprefix(".")
        try:
            if self._setting.tensor_cores:
                return self._lower(ptx, target, module, folder)
            return assembled(ptx, ptxas, target)
        except CommandFailed as failure:  # no fault of the entry's, since the DSL has assembled it
            needs = f"this release of the CuTe DSL needs a CUDA toolkit newer than {toolkit.cuda_version()}"
            raise self._notes.refuse(f"{needs}: {first_ptxas_error(failure)}") from None

    def _lower(self, ptx: str, target: str, module: Any, folder: Path) -> About:
        """Put machine code for Hopper into the DSL's compiled module, in place of that for a B200."""
        ir = importlib.import_module("cutlass._mlir.ir")
        file = folder / "lowered.ptx"
        cubin = folder / "lowered.cubin"
        file.write_text(without_library_lines(ptx, Path(MAIN).read_text(encoding="utf-8")))
        ptxas = shlex.join([self._tool("ptxas"), f"-arch={target}", str(file), "-o", str(cubin)])
        build = TensorCoreBuild(Commands(folder), Artefacts(self._setting.cache))
        try:
            about = build.assemble(file, ptxas, Path(MAIN))
        except NotEmulated as lacking:
            raise self._notes.refuse(lacking.reason) from None
        named = (op.attributes for op in module.body.operations if "sym_name" in op.attributes)
        binary = next((attributes for attributes in named if str(attributes["sym_name"]) == _BINARY), None)
        if binary is None:
            raise self._notes.refuse(
                "this release of the CuTe DSL keeps its kernels where they cannot be lowered"
            )
        code = cubin.read_bytes()
        binary["value"] = ir.StringAttr.get(code)
        binary["global_type"] = ir.TypeAttr.get(ir.Type.parse(f"!llvm.array<{len(code)} x i8>"))
        return about

    def _tool(self, name: str) -> str:
        home = toolkit.cuda_home()
        if home is None:
            raise self._notes.refuse(f"it needs {name}; install the CUDA toolkit, or set CUDA_HOME")
        return f"{home}/bin/{name}"


def _answer_from_torch(hardware_info: Any) -> None:
    """Make the DSL's `HardwareInfo` ask torch. By itself it would load a kernel for a B200."""

    def multiprocessors(_: object) -> int:
        return int(torch.cuda.get_device_properties(0).multi_processor_count)

    hardware_info.__init__ = lambda *args, **kwargs: None
    hardware_info.get_device_multiprocessor_count = multiprocessors
    hardware_info.get_max_active_clusters = lambda self, cluster_size, *_, **__: (
        multiprocessors(self) // cluster_size
    )
    hardware_info.get_l2_cache_size_in_bytes = lambda self: torch.cuda.get_device_properties(0).L2_cache_size
