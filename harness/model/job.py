"""What the caller may choose about a run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.model.sandbox_layers import LAYERS
from harness.model.shape import read_shape
from harness.model.task import Shapes, Task

MODES = ("test", "benchmark", "leaderboard")
DEVICES = re.compile(r"auto|cpu|cuda(:[0-9]+)?")
# select() refuses a wait much longer than this, and a year is as good as none.
LONGEST_LIMIT_S = 365 * 86400


@dataclass(frozen=True)
class Options:
    mode: str = "leaderboard"
    seed: int | None = None  # set only to replay a run
    run_limit_s: float | None = None  # None takes the task's
    build_limit_s: float | None = None
    sandbox: tuple[str, ...] = LAYERS  # the layers to use, of those that the kernel has
    require_sandbox: bool = False
    emulate: bool = True
    shape: str | None = None  # as `--shape` gives it, in place of the task's own
    skip_tests: bool = False  # for a version that has just passed them; never with the leaderboard mode
    first_seeds: Mapping[str, int] | None = None  # for the first call at a shape, by name, as in "test/1"

    def shapes(self, task: Task, device_kind: str) -> Shapes:
        own = task.shapes[device_kind]
        if self.shape is not None:
            return Shapes((), (read_shape(self.shape, task, device_kind),))
        last_alone = task.ranking_by == "last" and self.mode != "benchmark"
        return Shapes(
            () if self.skip_tests else own.tests, own.benchmarks[-1:] if last_alone else own.benchmarks
        )
