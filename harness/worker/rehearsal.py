"""A worker with no GPU, which imports an entry for the sake of its builds and runs none of them."""

import ctypes
import dataclasses
import importlib
import json
import os
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import MagicMock

from torch.utils import cpp_extension

from harness.builds.artefacts import About
from harness.builds.resources import kernels_in
from harness.competition.task import Shape
from harness.transport.channel import Message
from harness.verdict import Failure


class Rehearsal:
    """Reports as it goes, a line at a time, since an entry with no GPU may well end in a crash."""

    def __init__(self, report_descriptor: int) -> None:
        self._report = os.dup(report_descriptor)
        cpp_extension._import_module_from_library = self._stand_in
        # Whatever torch.compile made for the CPU would be of no use to the real run.
        os.environ["TORCHDYNAMO_DISABLE"] = "1"

    def built(self, name: str, outcome: Sequence[About] | Failure) -> None:
        if isinstance(outcome, Failure):
            self._say({"verdict": outcome.verdict.value, "reason": outcome.reason})
            return
        kernels = [dataclasses.asdict(kernel) for about in outcome for kernel in kernels_in(about.log)]
        self._say({"extension": name, "kernels": kernels, "ptx": [a.ptx for a in outcome if a.ptx]})

    def call(self, kernel: Callable[[Any], Any], shape: Shape) -> None:
        """Some entries build only when they are first called."""
        kernel(importlib.import_module("reference").generate_input(**shape, seed=0, device="cpu"))

    def _stand_in(self, module_name: str, path: str, is_python_module: bool) -> Any:
        def use(*_: object, **__: object) -> MagicMock:
            self._say({"used": True})
            return MagicMock()

        if is_python_module:
            return _Module(use)
        use()  # its operators are missing from `torch.ops`, which we cannot watch
        library, open_library = os.path.join(path, f"{module_name}.so"), ctypes.CDLL

        def opened(name: Any, *args: Any, **kwargs: Any) -> Any:
            return _Module(use) if str(name) == library else open_library(name, *args, **kwargs)

        ctypes.CDLL = opened  # type: ignore[assignment, misc]
        return library

    def _say(self, line: Message) -> None:
        os.write(self._report, json.dumps(line).encode() + b"\n")


class _Module:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return self._function
