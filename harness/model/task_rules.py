"""What an organiser has decided for one task: its schedule, and how it is marked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from harness.model.refusal import Refusal

_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,6})?)"
_THRESHOLD = re.compile(rf"(?:right|{_NUMBER} *([uµμ]s|ms|[x×])) *[:=] *{_NUMBER}", re.IGNORECASE)
_EXAMPLE = "right: 40; 200 us: 70; 2x: 100"


@dataclass(frozen=True)
class Threshold:
    """The points for an entry that is at least this fast. With neither limit, for any that is right."""

    points: float
    time_us: float | None = None
    speedup: float | None = None

    @property
    def condition(self) -> str:
        """The limit, as it is typed."""
        if self.time_us is not None:
            return f"{self.time_us:.15g} us"
        return "right" if self.speedup is None else f"{self.speedup:.15g}x"


@dataclass(frozen=True)
class TaskRules:
    """One task's rules. The defaults leave it to those of the competition."""

    opens: datetime | None = None
    deadline: datetime | None = None
    extensions: Mapping[str, datetime] = field(default_factory=dict)  # a later deadline, by author
    late_hours: float = 0.0  # after the deadline, in which an entry takes no rank and still earns points
    late_percent: float = 0.0  # of those points, that it loses
    thresholds: Sequence[Threshold] = ()  # in place of points against the best
    min_own_share: float = 0.0  # of an entry's GPU time, in kernels that it built


def read_thresholds(text: str) -> tuple[Threshold, ...]:
    """Parse text such as `right: 40; 200 us: 70; 2x: 100`. They are returned from the fewest points up."""
    found = []
    for part in filter(None, map(str.strip, re.split(r"[;\n]|, ", text))):
        match = _THRESHOLD.fullmatch(part)
        if not match:
            raise Refusal(f"{part[:40]!r} is not a threshold; write them as in `{_EXAMPLE}`")
        limit, unit, points = match.groups()
        if limit is None:
            found.append(Threshold(float(points)))
        elif unit.lower() in "x×":
            found.append(Threshold(float(points), speedup=float(limit)))
        else:
            found.append(
                Threshold(float(points), time_us=float(limit) * (1000 if unit.lower() == "ms" else 1))
            )
    return tuple(sorted(found, key=lambda threshold: threshold.points))


def typed_thresholds(thresholds: Sequence[Threshold]) -> str:
    return "; ".join(f"{threshold.condition}: {threshold.points:.15g}" for threshold in thresholds)
