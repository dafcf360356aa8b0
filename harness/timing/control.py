"""The control kernel: fixed work that the judge times before and after a run, while no entry is alive."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.common.text import plural
from harness.device.base import Device, Stopwatch
from harness.model.cause import Cause
from harness.model.device_kind import kind_named
from harness.model.verdict import Failure, Verdict
from harness.timing.sampling import delay_us

# About 6 ms, which outlasts a time slice: a process that shares the device gets a turn within it.
_SUSTAINED_CALLS = 100
# Repeats forgive a slow moment, so none is needed once the time is this near to the last measurement's.
_REPEATS = 3
_SAME_SHARE = 0.01
# A card that was idle may need a moment to raise its clocks.
_ATTEMPTS = 2
# For a moment after a process has freed many GB, a card is slower at everything.
_SETTLING_S = 0.5
# Idle contexts take a percent or so each.
_OTHERS_MEMORY_SHARE = 0.10


@dataclass(frozen=True)
class Control:
    """One measurement of the control kernel, with the device's state at the time."""

    alone_us: float  # one call, too short to be interrupted
    sustained_us: float  # per call, of many in a row
    conditions: dict[str, Any]

    def is_shared(self, tolerance: float) -> bool:
        """Whether calls in a row were slower than one alone, as when another process takes time slices."""
        return self.sustained_us > self.alone_us * (1 + tolerance)

    def is_slower(self, other: "Control", tolerance: float) -> bool:
        return self.sustained_us > other.sustained_us * (1 + tolerance)


def take_control(
    device: Device, stopwatch: Stopwatch, last: Control | None = None, idle_workers: int = 0
) -> Control:
    """Time the control kernel. `idle_workers` are the judge's own, which do not count as other processes.

    A device that is slower than it was at the `last` measurement, though not shared, gets time to settle.
    """
    tolerance = device.traits.control_tolerance
    deadline = time.monotonic() + _SETTLING_S
    while True:
        control = _measure(device, stopwatch, last, idle_workers)
        settling = last and control.is_slower(last, tolerance) and not control.is_shared(tolerance)
        if not settling or time.monotonic() > deadline:
            return control


def _measure(device: Device, stopwatch: Stopwatch, last: Control | None, idle_workers: int) -> Control:
    def per_call_us(calls: int, last_us: float) -> float:
        def work() -> None:
            for _ in range(calls):
                stopwatch.control()

        least_us = math.inf
        for _ in range(_REPEATS):
            least_us = min(least_us, stopwatch.time(work, lambda _: None, delay_us(500)).time_us / calls)
            if abs(least_us - last_us) < _SAME_SHARE * last_us:
                break
        return least_us

    for _ in range(_ATTEMPTS):
        sustained_us = per_call_us(_SUSTAINED_CALLS, last.sustained_us if last else 0)
        alone_us = per_call_us(1, last.alone_us if last else 0)
        control = Control(alone_us, sustained_us, device.conditions(idle_workers))
        if not control.is_shared(device.traits.control_tolerance):
            break
    return control


def disturbance(controls: Sequence[Control], device_kind: str) -> str:
    """Say why the run's times cannot be trusted. Return "" if they can."""
    kind = kind_named(device_kind)
    tolerance = kind.control_tolerance
    for when, control in zip(("before", "after"), controls, strict=False):
        if control.is_shared(tolerance):
            ratio = f"a fixed workload took {control.sustained_us / control.alone_us:.2f} times as long"
            return f"{when} the run, another process was using the {kind.label}{_details(control, ratio)}"
    if len(controls) == 2:
        fast, slow = sorted(controls, key=lambda control: control.sustained_us)
        if slow.is_slower(fast, tolerance):
            before_us, after_us = (control.sustained_us for control in controls)
            times = f"a fixed workload took {before_us:.1f} µs before the run and {after_us:.1f} after"
            return f"the device's speed changed{_details(slow, times)}"
    return ""


def blame_machine(failure: Failure, controls: Sequence[Control], device_kind: str) -> Failure:
    """Turn a failure that the machine's state explains into a harness error, so the entry is not blamed."""
    held = max((control.conditions.get("others_memory_share", 0) for control in controls), default=0)
    state = ""
    if failure.verdict is Verdict.TIMEOUT:
        state = disturbance(controls, device_kind)
    elif held > _OTHERS_MEMORY_SHARE and _might_fit_an_empty_card(failure):
        state = f"other processes hold {held:.0%} of the GPU's memory"
    if not state:
        return failure
    reason = f"{state}, which may explain this: {failure.reason}"
    return Failure(Verdict.HARNESS_ERROR, reason, Cause.MACHINE, failure.details)


def _might_fit_an_empty_card(failure: Failure) -> bool:
    """Whether a failure was for lack of memory that the card would have had by itself."""
    if failure.verdict not in (Verdict.CRASHED, Verdict.HARNESS_ERROR):
        return False
    return failure.details.lacked_memory and not failure.details.exceeds_card


def _details(control: Control, measured: str) -> str:
    """Put what was `measured`, and the device's state at the time, in parentheses."""
    conditions = control.conditions
    details = [measured]
    others = conditions.get("other_processes")
    if others:
        details.append(f"{plural(others, 'other context')} on the GPU")
    throttles = conditions.get("throttled_by")
    if throttles:
        details.append(f"throttled by {', '.join(throttles)}")
    if "memory_mhz" in conditions:
        details.append(f"clocks at {conditions['sm_mhz']} MHz, memory {conditions['memory_mhz']} MHz")
    return f" ({'; '.join(details)})"
