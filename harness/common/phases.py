"""Where a run's wall time goes. docs/records.md says what each phase is."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Phase = Literal[
    "waiting", "setup", "validation", "import", "compiling", "inputs", "reference", "comparing",
    "first_calls", "checks", "samples", "rounds", "tracing",
]  # fmt: skip


class Phases:
    """The seconds of one run, each counted once: for the innermost phase that was under way."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.current: Phase = "setup"
        self._since = time.monotonic()

    def switch_to(self, name: Phase) -> None:
        now = time.monotonic()
        self.seconds[self.current] += now - self._since
        self.current = name
        self._since = now


_recorded: ContextVar[Phases | None] = ContextVar("phases", default=None)


@contextmanager
def recording() -> Iterator[dict[str, float]]:
    """Count the block's time by phase. The dictionary is complete once the block has ended."""
    phases = Phases()
    token = _recorded.set(phases)
    try:
        yield phases.seconds
    finally:
        phases.switch_to("setup")
        _recorded.reset(token)


@contextmanager
def phase(name: Phase) -> Iterator[None]:
    """Count a block, or each call of a function, as one phase. Outside `recording` it does nothing."""
    phases = _recorded.get()
    # Validation is done once for a task, so the calls of the task's code within it are not the run's.
    if phases is None or phases.current == "validation":
        yield
        return
    outer = phases.current
    phases.switch_to(name)
    try:
        yield
    finally:
        phases.switch_to(outer)
