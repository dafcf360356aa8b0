"""Places on a plot. They are percentages, so that a plot fits any width while its text keeps one size."""

import math
from collections.abc import Collection
from dataclasses import dataclass

# As many labels as fit across a phone.
_MOST_TICKS = 6
# In decades: the least room around the data, which is all that a lone value has.
_LEAST_MARGIN = 0.02


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""


@dataclass(frozen=True)
class LogAxis:
    low: float
    high: float
    upward: bool = False

    @classmethod
    def around(cls, values: Collection[float], margin: float = 0.0, upward: bool = False) -> "LogAxis":
        """`margin` is in decades."""
        low, high = min(values), max(values)
        room = 10 ** max(margin, _LEAST_MARGIN, (math.log10(high) - math.log10(low)) / 10)
        return cls(low / room, high * room, upward)

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(100 * (1 - share if self.upward else share), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.place(value), f"{value:,g}") for value in self._round_values()]

    def _round_values(self) -> list[float]:
        if self.high < 10 * self.low:
            least = (self.high - self.low) / _MOST_TICKS
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
            return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        for factors in (1, 2, 5), (1, 3), (1,):
            values = [factor * 10.0**power for power in powers for factor in factors]
            values = [value for value in values if self.low <= value <= self.high]
            if len(values) <= _MOST_TICKS:
                break
        return values[:: math.ceil(len(values) / _MOST_TICKS)]
