"""kernelrank. These names are public, as docs/python.md says; the modules below are internal."""

import importlib
from typing import TYPE_CHECKING, Any

from harness.common.errors import MachineError, UsageError
from harness.common.version import __version__ as __version__

if TYPE_CHECKING:
    from harness.api.frames import load_board, load_runs
    from harness.api.judge import Judge
    from harness.model.run import Run

__all__ = ["Judge", "MachineError", "Run", "UsageError", "load_board", "load_runs"]
_MODULES = {
    "Judge": "harness.api.judge",
    "Run": "harness.model.run",
    "load_board": "harness.api.frames",
    "load_runs": "harness.api.frames",
}


def __getattr__(name: str) -> Any:
    """Import a name's module only when it is used, since every worker and every verb imports this file."""
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
