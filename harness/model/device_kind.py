"""The kinds of device: what each can do, and how noisy its times are."""

import math
import os
from dataclasses import dataclass

from harness.common.errors import UsageError


@dataclass(frozen=True)
class DeviceKind:
    """What holds for every device of one kind. All figures are shares, so 0.05 means 5%."""

    name: str  # as records and task files write it
    label: str  # as messages write it
    is_gpu: bool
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
    default_tolerance=0.05,
    tolerance_variable="",
    ranks_disturbed_runs=False,
    drift=0.005,
    widest_tie=0.03,
    narrowest_interval=0.008,
    enough_interval=0.02,
)
# A busy sibling thread alone can nearly double a CPU's time. Its boards are for practice, often on a laptop.
CPU = DeviceKind(
    name="cpu",
    label="CPU",
    is_gpu=False,
    default_tolerance=1.5,
    tolerance_variable="KERNELRANK_CPU_TOLERANCE",
    ranks_disturbed_runs=True,
    drift=0.15,
    widest_tie=0.35,
    narrowest_interval=0.10,
    enough_interval=0.25,
)
KINDS = {kind.name: kind for kind in (CUDA, CPU)}


def kind_named(name: str) -> DeviceKind:
    """The kind with this name. One that only a later release knows is taken to behave as a GPU."""
    return KINDS.get(name, CUDA)
