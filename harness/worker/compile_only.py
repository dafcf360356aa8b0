"""A worker with no GPU, which imports an entry to compile its extensions and runs none of them."""

import ctypes
import dataclasses
import functools
import json
import os
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import MagicMock

from torch.utils import cpp_extension

from harness.builds.artefacts import About
from harness.builds.resources import kernels_in
from harness.formats.generating import generate
from harness.model.task import Shape
from harness.model.verdict import Failure
from harness.transport.channel import Message
from harness.worker.task_module import task_reference


class CompileOnly:
    """Replaces built extensions with mocks, and reports each build.

    It reports as it goes, a line at a time, since an entry with no GPU may well end in a crash.
    """

    def __init__(self, report_descriptor: int) -> None:
        self._report = os.dup(report_descriptor)
        cpp_extension._import_module_from_library = self._mock_import
        self._libraries: list[str] = []

        class Library(ctypes.CDLL):
            def __new__(cls, name: Any, *_: object, **__: object) -> Any:
                return _MockModule(call_c) if str(name) in libraries else super().__new__(cls)

        call_c = self._mock_c_function
        libraries = self._libraries
        ctypes.CDLL = Library  # type: ignore[misc]
        # Whatever torch.compile made for the CPU would be of no use to the real run.
        os.environ["TORCHDYNAMO_DISABLE"] = "1"

    def built(self, name: str, outcome: Sequence[About] | Failure) -> None:
        """Report an extension's kernels and PTX, or why its build failed."""
        if isinstance(outcome, Failure):
            self.record_failure(outcome)
            return
        kernels = [dataclasses.asdict(kernel) for about in outcome for kernel in kernels_in(about)]
        self._write_report({"extension": name, "kernels": kernels, "ptx": [a.ptx for a in outcome if a.ptx]})

    def call(self, kernel: Callable[[Any], Any], shape: Shape) -> None:
        """Call the entry once, since some entries build only when they are first called."""
        kernel(generate(task_reference().generate_input, shape, seed=0, device="cpu"))

    def _mock_import(self, module_name: str, path: str, is_python_module: bool) -> Any:
        if is_python_module:
            return _MockModule(self.record_use)
        self.record_use()  # its operators are missing from `torch.ops`, which we cannot watch
        self._libraries.append(os.path.join(path, f"{module_name}.so"))
        return self._libraries[-1]

    def _mock_c_function(self, *_: object) -> int:
        """Stand in for a plain library's function. It returns 0, which most C functions use for success."""
        self.record_use()
        return 0

    def record_failure(self, failure: Failure) -> None:
        """Report a build that failed. Unlike most errors of an entry with no GPU, that is its verdict."""
        self._write_report(failure.to_json())

    def record_use(self, *_: object, **__: object) -> MagicMock:
        """Stand in for any function that was compiled, and report that the entry called one."""
        self._write_report({"used": True})
        return MagicMock()

    def _write_report(self, line: Message) -> None:
        os.write(self._report, json.dumps(line).encode() + b"\n")


class _MockModule:
    """Stands in for a compiled module or library. Every attribute is the same function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._function)  # which, unlike a method, takes `argtypes`
