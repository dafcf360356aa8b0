"""The share of an entry's GPU time that is spent in kernels of its own, and the rule that requires one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from harness.common.text import shorten
from harness.launch.process import tampering
from harness.model.cause import Cause
from harness.model.run import own_share_text
from harness.model.verdict import Failure, Verdict


class KernelTimes(NamedTuple):
    """The GPU time of one call, by who built its kernels."""

    own_us: float
    other_us: float
    longest_other: str

    @classmethod
    def reported(cls, fields: Any) -> "KernelTimes":
        """Read a worker's report, which may be anything."""
        try:
            times = cls(**fields)
            if all(0 <= time_us < math.inf for time_us in times[:2]):
                return times._replace(longest_other=shorten(str(times.longest_other), 100))
        except TypeError:
            pass
        raise tampering("kernels' times that are no times")


def own_share(calls: Sequence[KernelTimes]) -> float:
    """The share of these calls' GPU time that was in the entry's own kernels."""
    own_us = sum(call.own_us for call in calls)
    other_us = sum(call.other_us for call in calls)
    return round(own_us / (own_us + other_us or 1), 3)


def require_share(calls: Sequence[KernelTimes], least: float) -> None:
    """Raise a Failure if less than the `least` share of the time was in the entry's own kernels."""
    share = own_share(calls)
    if share >= least:
        return
    longest = max(calls, key=lambda call: call.other_us).longest_other
    rest = f"; of the rest, the most is in {longest}" if longest else ""
    rule = f"rule: at least {100 * least:g}% must be"
    raise Failure(Verdict.UNFAIR, f"{own_share_text(share)}{rest} ({rule})", Cause.FELL_BACK)
