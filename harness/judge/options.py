"""What the caller may choose about a run."""

from dataclasses import dataclass

from harness.sandbox.layers import LAYERS

MODES = ("test", "benchmark", "leaderboard")


@dataclass(frozen=True)
class Options:
    mode: str = "leaderboard"
    seed: int | None = None  # set only to replay a run
    run_limit_s: float | None = None  # None takes the task's
    build_limit_s: float | None = None
    sandbox: tuple[str, ...] = LAYERS  # the layers to use, of those that the kernel has
    require_sandbox: bool = False
    emulate: bool = True
