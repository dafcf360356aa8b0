"""One thing for a judge to do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# A second judge takes about this long to start.
_LONG_COMPILING_S = 4


@dataclass(eq=False)
class Request:
    """A call of one of the methods that executors/host.py lists."""

    subject: str
    method: str
    arguments: Sequence[Any]
    patience_s: float  # a judge that reports no progress for this long has hung
    losses: int = 0
    compiling_since: float | None = None  # when it first told of a compiler, on the monotonic clock

    def note_step(self, text: str) -> None:
        if self.compiling_since is None and text.startswith("compiling"):
            self.compiling_since = time.monotonic()

    @property
    def compiles_for_long(self) -> bool:
        """Whether it began to compile a while ago. An autotuner goes on doing so, between its trials."""
        return (
            self.compiling_since is not None and time.monotonic() - self.compiling_since > _LONG_COMPILING_S
        )
