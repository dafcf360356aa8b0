"""What a caller may choose about judging: how, and on which devices."""

import re
from dataclasses import dataclass

from harness.model.sandbox_layers import LAYERS
from harness.model.shape import read_shape
from harness.model.task import Shapes, Task

MODES = ("test", "benchmark", "leaderboard")
DEVICES = re.compile(r"auto|cpu|cuda(:[0-9]+)?")
HOSTS = re.compile(r"[\w\[][\w.@:/%+\[\]-]*")
# select() refuses a wait much longer than this, and a year is as good as none.
LONGEST_LIMIT_S = 365 * 86400
# For all that a judge does at one shape besides waiting for the entry.
_JUDGES_OWN_S = 600
# The fields of `Options` that a client may set. The others are the server's to choose.
ASKED_OF_A_SERVER = (
    *("mode", "seed", "shape", "run_limit_s", "build_limit_s", "emulate", "skip_tests", "baseline"),
    *("min_own_share", "original", "few_samples"),
)
# poll() counts milliseconds in 31 bits.
LONGEST_POLL_S = 24 * 86400


@dataclass(frozen=True)
class Options:
    """The choices of how a submission is judged."""

    mode: str = "leaderboard"
    seed: int | None = None  # set only to replay a run
    run_limit_s: float | None = None  # None takes the task's
    build_limit_s: float | None = None
    sandbox: tuple[str, ...] = LAYERS  # the layers to use, of those that the kernel has
    require_sandbox: bool = False
    is_trusted: bool = False  # the user named the entry, so it runs even where it cannot be confined
    emulate: bool = True
    tensor_cores: bool = False  # in software; set for a second attempt, once the entry has been refused them
    shape: str | None = None  # as `--shape` gives it, in place of the task's own
    skip_tests: bool = False  # for a version that has just passed them; never with the leaderboard mode
    few_samples: bool = False  # for a sweep's first look at a variant; never with the leaderboard mode
    given_shapes: Shapes | None = None  # in place of the task's own, for GPU MODE's runner
    baseline: str = "eager"  # what a speed-up is over, for a task that has `baselines`
    min_own_share: float | None = None  # of GPU time, in kernels that the entry built
    original: bool = False  # check by the task's own values and tolerance alone; never ranked
    with_original: bool = False  # find how a run that only our further checks failed would fare that way
    validate_again: bool = False  # even if the task was found broken before
    is_baseline: bool = False  # the entry is the task's reference
    # With builds or a second judge, so an outcome that depends on the host is not kept.
    host_is_busy: bool = False
    lends_device: bool = True  # to other runs, while the entry compiles
    import_has_failed: bool = False  # when it was built ahead, with no GPU

    def least_share(self, task: Task) -> float | None:
        """The share of GPU time that must be an entry's own. None if it is not even to be measured."""
        if self.is_baseline:
            return None
        reports_it = task.baselines and self.mode != "test"
        if self.min_own_share is None and reports_it:
            return 0.0
        return self.min_own_share

    def limits_s(self, task: Task) -> tuple[float, float]:
        """The time limits for building, and for calls."""
        build_s = self.build_limit_s or task.build_limit_s
        run_s = self.run_limit_s or task.run_limit_s
        return min(build_s, LONGEST_LIMIT_S), min(run_s, LONGEST_LIMIT_S)

    def patience_s(self, task: Task) -> float:
        """How long a judge may go without a word before it counts as hung."""
        return min(sum(self.limits_s(task)) + _JUDGES_OWN_S, LONGEST_POLL_S)

    def shapes(self, task: Task, device_kind: str) -> Shapes:
        """The shapes that a run with these options goes through."""
        own = self.given_shapes or task.shapes[device_kind]
        if self.shape is not None:
            return Shapes((), (read_shape(self.shape, task, device_kind),))
        tests = () if self.skip_tests else own.tests
        times_last_alone = task.ranking_by == "last" and self.mode != "benchmark"
        benchmarks = own.benchmarks[-1:] if times_last_alone else own.benchmarks
        return Shapes(tests, benchmarks)


@dataclass(frozen=True)
class Devices:
    """The choice of devices that jobs are to run on."""

    name: str = "auto"  # as `--device` gives it
    ray: str | None = None  # the address of a cluster
    model: str | None = None  # part of the name of the devices to use
    builds_at_once: int | None = None
    ssh: str | None = None  # the host to judge on

    @property
    def is_remote(self) -> bool:
        return self.ray is not None or self.ssh is not None
