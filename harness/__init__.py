"""kernelrank. These names are public, as docs/python.md says; the modules below are internal."""

from typing import TYPE_CHECKING, Any

from harness.common.errors import MachineError, UsageError
from harness.common.version import __version__ as __version__

if TYPE_CHECKING:
    from harness.api import Judge
    from harness.model.run import Run

__all__ = ["Judge", "MachineError", "Run", "UsageError"]


def __getattr__(name: str) -> Any:
    """Import the API only when it is used, since every worker and every verb imports this file."""
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    import harness.api

    return getattr(harness.api, name)
