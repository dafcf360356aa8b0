"""The roofline plot: the leaders' rates against arithmetic intensity, under the device's peaks."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.run import Benchmark
from harness.ranking.board import Board, Row
from harness.views.page.axis import LogAxis, Point, Tick
from harness.views.terminal import entry_name

# The page has this many colours and markers.
LEADERS = 5
# In percent of the width: shapes nearer than this share a label, or the labels would collide on a phone.
_LABEL_WIDTH = 14
# A ridge that is further from the shapes than this factor is left off: it would squeeze them together.
_NEAR = 10


@dataclass(frozen=True)
class Roofs:
    """The device's peak bandwidth and compute rate, inferred from the shapes' least possible times.

    A shape reveals only the peak that limits it, so a peak that limits no shape is unknown.
    """

    gb_s: float | None
    tflop_s: float | None

    @classmethod
    def over(cls, shapes: Sequence[Benchmark]) -> "Roofs":
        limits = {shape.limit for shape in shapes}
        gb_s = None
        tflop_s = None
        if "memory" in limits:
            gb_s = max(shape.read_bytes / shape.floor_us / 1e3 for shape in shapes)
        if "compute" in limits:
            tflop_s = max(_tflop_s(shape, shape.floor_us) for shape in shapes)
        return cls(gb_s, tflop_s)

    @property
    def ridge(self) -> float | None:
        """The arithmetic intensity at which the two roofs meet, if both are known."""
        return 1e3 * self.tflop_s / self.gb_s if self.gb_s and self.tflop_s else None

    def corners(self, x: LogAxis) -> list[tuple[float, float]]:
        """The roof line's (intensity, rate) points, from one side of the plot to the other."""
        if not (self.gb_s or self.tflop_s):
            return []
        intensities = (
            [x.low, self.ridge, x.high] if self.ridge and x.low < self.ridge < x.high else [x.low, x.high]
        )
        return [(intensity, self._rate_at(intensity)) for intensity in intensities]

    def _rate_at(self, intensity: float) -> float:
        """The height of the lower roof at this intensity, in TFLOP/s."""
        rates = []
        if self.gb_s:
            rates.append(self.gb_s * intensity / 1e3)
        if self.tflop_s:
            rates.append(self.tflop_s)
        return min(rates)


@dataclass(frozen=True)
class Series:
    """One entry's points on the plot, one for each shape."""

    name: str
    points: list[Point]


@dataclass(frozen=True)
class Roofline:
    """Everything that the page's template needs to draw a roofline plot."""

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    roofs: Roofs
    corners: list[Point]
    floors: list[Point]
    shape_labels: list[Tick]
    series: list[Series]


def roofline_of(board: Board, boards: Sequence[Board]) -> Roofline | None:
    """Lay out a board's roofline plot, or return None if it has no leaders to plot.

    The roofs belong to the device, so the floors on its other `boards` count too.
    """
    leaders = _leaders(board)
    if not leaders:
        return None
    roofs = _roofs_of_device(board, boards)
    shapes = leaders[0].latest.benchmarks
    floors = _rates(shapes, [shape.floor_us for shape in shapes])
    rates = [_rates(row.latest.benchmarks, row.times_us) for row in leaders]
    data = [pair for pairs in (floors, *rates) for pair in pairs]

    intensities = [intensity for intensity, _ in data]
    if roofs.ridge and min(intensities) / _NEAR < roofs.ridge < max(intensities) * _NEAR:
        intensities.append(roofs.ridge)
    x = LogAxis.around(intensities, margin=0.35)
    corners = roofs.corners(x)
    y = LogAxis.around([rate for _, rate in data + corners], upward=True)

    def points(name: str, pairs: list[tuple[float, float]]) -> list[Point]:
        return [
            Point(x.place(at), y.place(rate), f"{name}, S{number}: {rate:.4g} TFLOP/s at {at:.4g} FLOP/byte")
            for number, (at, rate) in enumerate(pairs, 1)
        ]

    names = [entry_name(row) for row in leaders]
    return Roofline(
        x_ticks=x.ticks,
        y_ticks=y.ticks,
        roofs=roofs,
        corners=[Point(x.place(at), y.place(rate)) for at, rate in corners],
        floors=points("Speed of light", floors),
        shape_labels=_shape_labels([x.place(at) for at, _ in floors]),
        series=[Series(name, points(name, pairs)) for name, pairs in zip(names, rates, strict=True)],
    )


def _roofs_of_device(board: Board, boards: Sequence[Board]) -> Roofs:
    shapes: list[Benchmark] = []
    for other in boards:
        is_same_device = other.device == board.device and other.device_kind == board.device_kind
        leaders = _leaders(other) or [row for row in other.house if row.speed]
        if is_same_device and leaders:
            shapes.extend(leaders[0].latest.benchmarks)
    return Roofs.over(shapes)


def _leaders(board: Board) -> list[Row]:
    return [row for row in board.rows[:LEADERS] if row.speed]


def _tflop_s(shape: Benchmark, time_us: float) -> float:
    return shape.operations / time_us / 1e6


def _rates(shapes: Sequence[Benchmark], times_us: Sequence[float]) -> list[tuple[float, float]]:
    return [
        (shape.operations / shape.read_bytes, _tflop_s(shape, time_us))
        for shape, time_us in zip(shapes, times_us, strict=False)
    ]


def _shape_labels(positions: list[float]) -> list[Tick]:
    groups: list[list[Tick]] = []
    for at, number in sorted((at, number) for number, at in enumerate(positions, 1)):
        if not groups or at - groups[-1][-1].at >= _LABEL_WIDTH:
            groups.append([])
        groups[-1].append(Tick(at, f"S{number}"))
    return [
        Tick(round(statistics.fmean(t.at for t in group), 2), " ".join(t.label for t in group))
        for group in groups
    ]
