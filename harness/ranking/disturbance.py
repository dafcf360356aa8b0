"""Runs whose times are set aside because of the machine that made them."""

from collections.abc import Sequence

from harness.store.run import CONTROL_TOLERANCE, METHOD, Run


def disturbed_runs(runs: Sequence[Run]) -> dict[str, str]:
    """The reason for each, by run id.

    A run knows when its device was shared, or changed pace. That it was slow throughout shows only beside
    other runs. The fastest control time is the standard: the judge measures it, and nothing makes it lucky.
    """
    reasons = {run.id: run.disturbed for run in runs if run.disturbed}
    steady = [run for run in runs if run.control_us and run.method == METHOD and not run.disturbed]
    best_us: dict[str, float] = {}
    for run in steady:
        best_us[run.device] = min(max(run.control_us), best_us.get(run.device, float("inf")))
    for run in steady:
        control_us, standard_us = min(run.control_us), best_us[run.device]
        # Twice the tolerance, since these may be two cards and not one.
        if control_us > standard_us * (1 + 2 * CONTROL_TOLERANCE.get(run.device_kind, 0)):
            reasons[run.id] = (
                f"the control kernel took {control_us:.1f} µs, where this model of device has done it "
                f"in {standard_us:.1f}"
            )
    return reasons
