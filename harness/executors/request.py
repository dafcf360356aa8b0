"""One thing for a judge to do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# A second judge takes about this long to start.
_LONG_COMPILING_S = 4


@dataclass(eq=False)
class Request:
    """A call of one of the methods that executors/judge_main.py lists."""

    subject: str
    method: str
    arguments: Sequence[Any]
    patience_s: float  # a judge that reports no progress for this long has hung
    needs_whole_device: bool = False
    _compiled_s: float = 0.0
    _compiling_since: float | None = None

    def note_step(self, text: str) -> None:
        self._compiled_s = self._compiling_s
        self._compiling_since = time.monotonic() if text.startswith("compiling") else None

    @property
    def compiles_for_long(self) -> bool:
        """Whether it has spent a while compiling, in all. An autotuner compiles between its trials."""
        return self._compiling_s > _LONG_COMPILING_S

    @property
    def _compiling_s(self) -> float:
        if self._compiling_since is None:
            return self._compiled_s
        return self._compiled_s + (time.monotonic() - self._compiling_since)
