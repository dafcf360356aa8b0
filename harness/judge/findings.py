"""What a run has found so far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from harness.checking.draws import Values
from harness.compat.notes import Notes
from harness.model.cause import Cause
from harness.model.error_map import ErrorMap
from harness.model.task import Shape
from harness.model.verdict import Verdict
from harness.timing.ceilings import Ceilings
from harness.timing.control import Control
from harness.timing.crosscheck import Crosscheck
from harness.timing.overhead import Overhead
from harness.timing.sampling import Samples


@dataclass(frozen=True)
class Timing:
    """All that was measured at one shape."""

    shape: Shape
    samples: Samples
    crosscheck: Crosscheck
    work: tuple[float, float]  # operations, and bytes read
    peak_memory_bytes: int | None
    input_dtypes: Collection[torch.dtype] = ()

    @property
    def time_us(self) -> float:
        """The time that is ranked."""
        return self.crosscheck.time_us if self.crosscheck.overrules else self.samples.time_us


@dataclass(frozen=True)
class ShapeVerdict:
    """How an entry did at one shape that it reached."""

    verdict: Verdict
    reason: str = ""  # in one line
    cause: Cause | None = None


@dataclass
class Findings:
    """What a run has found. It is filled in as the run goes, so one that fails keeps what it had."""

    timings: dict[int, Timing] = field(default_factory=dict)  # by the number of the benchmark
    full_range: bool | None = None
    full_range_reason: str = ""
    error_maps: Sequence[ErrorMap] = ()  # of the verdict, else of the full-range check
    overhead: Overhead = field(default_factory=Overhead)
    notes: Notes = field(default_factory=Notes)
    sandbox: list[str] | None = None
    controls: list[Control] = field(default_factory=list)  # before the entry and after it
    ceilings: Ceilings | None = None
    log: str = ""
    # By the stage and the number of each shape that was reached.
    outcomes: dict[tuple[str, int], ShapeVerdict] = field(default_factory=dict)
    errors: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # see Cases
    wider_dtype: bool = False
    has_whole_inputs: bool = False  # see Cases
    met_tolerance: bool | None = None  # see Cases
    timed_values: str = Values.OWN.value
    own_share: float | None = None
    warnings: Sequence[str] = ()  # of a weak task

    def start_again(self) -> None:
        """Forget what was found of the entry, and keep what was found of the task and the machine."""
        self.timings = {}
        self.notes = Notes()
        self.log = ""
        self.error_maps = ()
        self.full_range = None
        self.full_range_reason = ""
        self.outcomes = {}
