"""Runs whose times are set aside because of the machine that made them."""

import statistics
from collections.abc import Sequence

from harness.store.run import CONTROL_TOLERANCE, METHOD, Run


def disturbed_runs(runs: Sequence[Run]) -> dict[str, str]:
    """The reason for each, by run id.

    A run knows when its device was shared, or changed pace. That its machine is slower or faster than the
    rest shows only beside the board's other runs, whose median control time is the standard.
    """
    reasons = {run.id: run.disturbed for run in runs if run.disturbed}
    boards: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        if run.score_us and run.control_us and run.method == METHOD and not run.disturbed:
            boards.setdefault((run.task, run.device), []).append(run)
    for steady in boards.values():
        usual_us = statistics.median_low(min(run.control_us) for run in steady)
        # Twice the tolerance, since these may be two cards and not one.
        ratio = 1 + 2 * CONTROL_TOLERANCE.get(steady[0].device_kind, 0)
        for run in steady:
            if not usual_us / ratio <= min(run.control_us) <= usual_us * ratio:
                reasons[run.id] = (
                    f"the control kernel took {min(run.control_us):.1f} µs, and {usual_us:.1f} is usual on "
                    "this board; if this machine is always so, keep its results apart with --out"
                )
    return reasons
