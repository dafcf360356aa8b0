"""Positions on a plot, as percentages, so that a plot fits any width while its text keeps one size."""

import math
from collections.abc import Collection
from dataclasses import dataclass

# As many labels as fit across a phone.
_MAX_TICKS = 6
# The least margin around the data, in decades. It gives the axis of a single value some length.
_MIN_MARGIN = 0.02


@dataclass(frozen=True)
class Tick:
    """A labelled position on an axis."""

    at: float
    label: str


@dataclass(frozen=True)
class Point:
    """A position on a plot, with an optional label."""

    x: float
    y: float
    label: str = ""


@dataclass(frozen=True)
class LogAxis:
    """A logarithmic axis from `low` to `high`. An `upward` one is vertical, with `high` at the top."""

    low: float
    high: float
    upward: bool = False

    @classmethod
    def around(cls, values: Collection[float], margin: float = 0.0, upward: bool = False) -> "LogAxis":
        """Make an axis that spans `values`, with at least `margin` decades to spare at each end."""
        low = min(values)
        high = max(values)
        decades = math.log10(high) - math.log10(low)
        factor = 10 ** max(margin, _MIN_MARGIN, decades / 10)
        return cls(low / factor, high * factor, upward)

    def place(self, value: float) -> float:
        """The position of `value`, in percent from the left or the top."""
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(100 * (1 - share if self.upward else share), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.place(value), _label(value)) for value in self._round_values()]

    def _round_values(self) -> list[float]:
        if self.high < 10 * self.low:
            return self._evenly_spaced_values()
        return self._values_by_decade()

    def _evenly_spaced_values(self) -> list[float]:
        least = (self.high - self.low) / _MAX_TICKS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def _values_by_decade(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        for factors in (1, 2, 5), (1, 3), (1,):
            values = [factor * 10.0**power for power in powers for factor in factors]
            values = [value for value in values if self.low <= value <= self.high]
            if len(values) <= _MAX_TICKS:
                break
        return values[:: math.ceil(len(values) / _MAX_TICKS)]


def _label(value: float) -> str:
    """A number short enough for the margin of a plot, such as 2,500 or 150k."""
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    return f"{value / 1e3:g}k" if value >= 1e5 else f"{value:,g}"
