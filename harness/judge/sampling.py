"""How many samples a shape gets, and what they come to."""

import math
import statistics
from collections.abc import Sequence

MIN_SAMPLES = 20
MAX_SAMPLES = 200
# Calls of many milliseconds hardly vary, so a few will do once they add up to this long.
_MIN_SLOW_SAMPLES = 5
_SLOW_TOTAL_US = 500_000
# Wall time for one shape, most of it spent on the reference. It keeps a whole run to a few seconds.
_BUDGET_S = 0.4
# Half-widths at which more samples stop helping: a quarter of a percent, or one tick of the event clock.
_TIGHT_SHARE = 0.0025
_TIGHT_US = 0.033

# A longer delay would hide a host that is too slow to be of use, and make runs crawl.
_MAX_DELAY_US = 20_000
_MIN_DELAY_US = 200


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the median, from order statistics, so it assumes no distribution."""
    ordered = sorted(values)
    skip = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))))
    return ordered[skip], ordered[-1 - skip]


def enough(times_us: Sequence[float], elapsed_s: float, replay: bool) -> bool:
    """A replay goes on to the most samples that any run takes, so that it reaches the call that failed."""
    if len(times_us) >= MAX_SAMPLES or (
        len(times_us) >= _MIN_SLOW_SAMPLES and sum(times_us) > _SLOW_TOTAL_US
    ):
        return True
    if replay or len(times_us) < MIN_SAMPLES:
        return False
    low, high = median_interval(times_us)
    return elapsed_s > _BUDGET_S or (high - low) / 2 <= max(
        _TIGHT_US, _TIGHT_SHARE * statistics.median(times_us)
    )


def delay_us(host_us: float) -> float:
    """Long enough to queue a call that took `host_us` in warm-up, with room for a host that stutters."""
    return min(_MAX_DELAY_US, _MIN_DELAY_US + 2 * host_us)
