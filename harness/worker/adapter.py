"""What a worker puts in place so that an entry written for another machine runs on this one."""

import importlib.util
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from harness.builds.builder import Setting
from harness.builds.cute_kernels import CuteBuilds
from harness.builds.extensions import ExtensionBuilds, Listener
from harness.builds.torch_compile import announce_torch_compile
from harness.builds.triton_kernels import announce_triton_builds, compile_triton_only
from harness.compat.determinism import set_determinism_without_compiler
from harness.compat.dsl import imports, watch_dsls
from harness.compat.features import ANY_BLACKWELL
from harness.compat.notes import Notes
from harness.compat.packages import stand_in_for_pip
from harness.compat.scaled_mm import ScaledMmEmulation
from harness.model import emulation
from harness.model.submission import USES_TRITON
from harness.worker.compile_only import CompileOnly

# Wraps a compiler's work, which it is given the name of.
Compiling = Callable[[str], AbstractContextManager[None]]


class Adapter:
    """Hooks into torch's builder, pip and `torch._scaled_mm` when it is made, and later into the DSLs."""

    def __init__(
        self,
        setting: Setting,
        device: torch.device,
        notes: Notes,
        compiling: Compiling,
        listener: Listener | None,
    ) -> None:
        self.setting = setting
        self._notes = notes
        self._listener = listener
        if setting.tensor_cores:
            notes.emulated.add(emulation.TCGEN05)
        self.builds = ExtensionBuilds(setting, notes, compiling, listener)
        stand_in_for_pip(notes)
        set_determinism_without_compiler()
        if device.type == "cpu" or not (setting.gpu and setting.gpu.is_blackwell):
            self._scaled_mm = ScaledMmEmulation(device, self._on_scaled_mm)

    def hook_dsls(
        self,
        source: str,
        compile_only: CompileOnly | None,
        compiling: Compiling,
        using_device: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Have the compilers of kernels report their builds, and lower the CuTe DSL's for Hopper."""
        setting = self.setting
        if setting.gpu is None:
            return
        checking = not setting.link
        watch_dsls(source, setting.gpu, self._notes, setting.tensor_cores)
        if self._listener and checking and imports(source, "triton"):
            compile_triton_only(setting.gpu, self._listener)
        elif not compile_only and USES_TRITON.search(source) and importlib.util.find_spec("triton"):
            announce_triton_builds(compiling)
            announce_torch_compile(compiling, using_device)
        if self._listener and (checking or setting.tensor_cores) and imports(source, "cutlass"):
            cute = CuteBuilds(setting, self._notes, self._listener)
            if compile_only:
                cute.launch_nothing(compile_only.record_use)

    def _on_scaled_mm(self) -> None:
        if not self.setting.emulate:
            raise self._notes.refuse(f"FP4 `torch._scaled_mm` needs {ANY_BLACKWELL} (--no-emulation)")
        self._notes.emulated.add(emulation.SCALED_MM)
