"""The kinds of device: what each can do, and how noisy its times are."""

import math
import os
from dataclasses import dataclass

from harness.common.errors import UsageError


@dataclass(frozen=True)
class DeviceKind:
    """What holds for every device of one kind. Tolerances and intervals are shares: 0.05 means 5%."""

    name: str  # as records and task files write it
    label: str  # as messages write it
    is_gpu: bool
    # The version of its timing method. Raise it when times stop being comparable with earlier ones.
    method: int
    # How much slower one time of the control kernel may be than another before a run counts as disturbed.
    default_tolerance: float
    # The environment variable that overrides that tolerance, if one does.
    tolerance_variable: str
    # Whether a run that stays disturbed keeps its time and its rank, with a mark.
    ranks_disturbed_runs: bool
    # How far a score moves between runs when nothing has changed. One run's samples cannot show this.
    drift: float
    # An entry can make its own interval as wide as it likes, so scores further apart than this never tie.
    widest_tie: float
    # A few runs can agree by luck, so no interval of a comparison is narrower than this.
    narrowest_interval: float
    # A comparison whose intervals are this narrow is worth no more rounds.
    enough_interval: float
    # Whether a call only queues its work. If not, the work is done when it returns, on the host's clock.
    is_asynchronous: bool
    # How long CUPTI finds that an empty kernel runs. Whatever else such a call takes is the launch's cost.
    empty_kernel_us: float
    # Whether its speed holds from one moment to the next. If not, two clocks agree only on the same calls.
    has_steady_speed: bool
    # Where making and checking a case take longer than this, calls that only warm up get none of their own.
    costly_case_s: float
    # The rounds on the judge's clock that it takes to confirm a worker's time, and to replace it.
    rounds_to_confirm: int
    rounds_to_overrule: int
    # The rounds that measure a fixed cost. The first also loads kernels and touches pages.
    fixed_cost_rounds: int
    # The reads that measure its bandwidth. They double up to a size that is far beyond the cache, so that the
    # last step's rate holds from there on.
    ceiling_read_bytes: tuple[int, ...]
    # How often those reads are timed. The best pass is kept.
    ceiling_passes: int
    # The side of the square matrices whose product measures its arithmetic.
    ceiling_matrix_size: int

    @property
    def control_tolerance(self) -> float:
        text = os.environ.get(self.tolerance_variable) if self.tolerance_variable else None
        if not text:
            return self.default_tolerance
        try:
            tolerance = float(text)
        except ValueError:
            tolerance = math.nan
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"{self.tolerance_variable} is {text!r}; it must be a number, such as 1.5")
        return tolerance


# A quiet GPU repeats to a fraction of a percent.
CUDA = DeviceKind(
    name="cuda",
    label="GPU",
    is_gpu=True,
    method=2,
    default_tolerance=0.05,
    tolerance_variable="",
    ranks_disturbed_runs=False,
    drift=0.005,
    widest_tie=0.03,
    narrowest_interval=0.008,
    enough_interval=0.02,
    is_asynchronous=True,
    # It was 0.86 on an H100 and 0.54 on an H200. Events cannot measure it, and CUPTI slows later launches.
    empty_kernel_us=0.7,
    has_steady_speed=True,
    costly_case_s=0.02,
    rounds_to_confirm=1,
    rounds_to_overrule=5,
    fixed_cost_rounds=4,
    ceiling_read_bytes=tuple(1 << power for power in range(16, 30)),
    # On an H100, a dozen reads in a row are now and then all a µs slow.
    ceiling_passes=4,
    # A fraction of a millisecond. Entries are that short too, and a card slows only under longer work.
    ceiling_matrix_size=4096,
)
# A busy sibling thread alone can nearly double a CPU's time. Its boards are for practice, often on a laptop.
CPU = DeviceKind(
    name="cpu",
    label="CPU",
    is_gpu=False,
    method=1,
    default_tolerance=1.5,
    tolerance_variable="KERNELRANK_CPU_TOLERANCE",
    ranks_disturbed_runs=True,
    drift=0.15,
    widest_tie=0.35,
    narrowest_interval=0.10,
    enough_interval=0.25,
    is_asynchronous=False,
    empty_kernel_us=0.0,
    has_steady_speed=False,
    costly_case_s=0.5,
    rounds_to_confirm=21,
    rounds_to_overrule=21,
    fixed_cost_rounds=9,
    ceiling_read_bytes=tuple(1 << power for power in range(12, 26)),
    ceiling_passes=1,
    ceiling_matrix_size=256,
)
KINDS = {kind.name: kind for kind in (CUDA, CPU)}


def kind_named(name: str) -> DeviceKind:
    """The kind with this name. One that only a later release knows is taken to behave as a GPU."""
    return KINDS.get(name, CUDA)
