"""Standing between an entry and torch's extension builder, which `load_inline` and `load` both end in."""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension

from harness.compat import diagnostics, targets
from harness.verdict import Failure, Verdict


class ExtensionBuilds:
    """Retargets each build, and remembers why one failed while the entry sees torch's own exception."""

    def __init__(
        self,
        capability: targets.Capability | None,
        on_retarget: Callable[[], None],
        compiling: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        self._capability = capability
        self._on_retarget = on_retarget
        self._compiling = compiling
        self._failures: list[tuple[BaseException, Failure]] = []
        self._build = cpp_extension._jit_compile
        self._run_ninja = cpp_extension._run_ninja_build
        cpp_extension._jit_compile = self._jit_compile
        cpp_extension._run_ninja_build = self._ninja

    def failure_behind(self, error: BaseException) -> Failure | None:
        return next((failure for raised, failure in self._failures if raised is error), None)

    def _jit_compile(self, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(self._build).bind(*args, **kwargs)
        cuda_files = [
            Path(source) for source in call.arguments["sources"] if source.endswith((".cu", ".cuh"))
        ]
        if cuda_files or call.arguments["with_cuda"]:
            flags = call.arguments["extra_cuda_cflags"] or []
            call.arguments["extra_cuda_cflags"] = self._prepare_cuda(cuda_files, flags)
        try:
            return self._build(*call.args, **call.kwargs)
        except (RuntimeError, ImportError) as error:
            self._failures.append((error, diagnostics.build_failure(str(error))))
            raise

    def _ninja(self, build_directory: str, verbose: bool, error_prefix: str) -> None:
        with self._compiling(Path(build_directory).name):
            # Never verbose: only then does torch keep the compiler's output for its exception.
            self._run_ninja(build_directory, False, error_prefix)

    def _prepare_cuda(self, files: list[Path], flags: list[str]) -> list[str]:
        if self._capability is None:
            raise self._unsupported("it builds a CUDA extension, which needs an NVIDIA GPU")
        if cpp_extension.CUDA_HOME is None:
            raise self._unsupported("it needs nvcc; install the CUDA toolkit, or set CUDA_HOME")
        for file in files:
            if missing := targets.missing_feature(file.read_text(errors="replace"), self._capability):
                raise self._unsupported(missing)

        arch_list = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
        new_arch_list = targets.retarget_arch_list(arch_list, self._capability)
        new_flags = targets.retarget_flags(flags, self._capability)
        if new_arch_list != arch_list:
            os.environ["TORCH_CUDA_ARCH_LIST"] = new_arch_list
        if (new_arch_list, new_flags) != (arch_list, list(flags)):
            self._on_retarget()
        return new_flags

    def _unsupported(self, reason: str) -> RuntimeError:
        error = RuntimeError(reason)
        self._failures.append((error, Failure(Verdict.UNSUPPORTED, reason)))
        return error
