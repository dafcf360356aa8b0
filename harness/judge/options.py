"""What the caller may choose about a run."""

from dataclasses import dataclass

MODES = ("test", "benchmark", "leaderboard")


@dataclass(frozen=True)
class Options:
    mode: str = "leaderboard"
    seed: int | None = None  # set only to replay a run
    run_limit_s: float | None = None  # None takes the task's
    build_limit_s: float | None = None
