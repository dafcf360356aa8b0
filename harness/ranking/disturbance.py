"""Runs whose times are set aside because of the machine that made them."""

import numpy as np
from numpy.typing import NDArray

from harness.model.run import CONTROL_TOLERANCE, METHOD
from harness.store.index import Index


def disturbed_runs(index: Index) -> tuple[NDArray[np.bool_], dict[int, str]]:
    """Which they are, and by position the reason for each whose record gives none.

    A run knows when its device was shared, or changed pace. That its machine is slower or faster than the
    rest shows only beside the board's other runs, whose median control time is the standard.
    """
    disturbed, control_us, reasons = index.where(lambda run: run.disturbed), index.table["control_us"], {}
    steady = index.where(lambda run: run.scored and run.method == METHOD) & ~disturbed & (control_us > 0)
    for (_, _, kind), on_board in index.by_board():
        if len(own := np.flatnonzero(steady & on_board)):
            usual_us = np.quantile(control_us[own], 0.5, method="lower")
            # Twice the tolerance, since these may be two cards and not one.
            ratio = 1 + 2 * CONTROL_TOLERANCE.get(kind, 0)
            for at in own[
                (control_us[own] < usual_us / ratio) | (control_us[own] > usual_us * ratio)
            ].tolist():
                disturbed[at] = True
                reasons[at] = (
                    f"the control kernel took {control_us[at]:.1f} µs, and {usual_us:.1f} is usual on "
                    "this board; if this machine is always so, keep its results apart with --out"
                )
    return disturbed, reasons
