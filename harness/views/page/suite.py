"""A suite's outcome as one HTML page, with its `fast_p` curve."""

import math
from dataclasses import dataclass

from harness.ranking.suite import THRESHOLDS, Suite
from harness.views.page.axis import Point, Tick
from harness.views.page.render import render
from harness.views.suite import caveats, countings, figure_rows, legend, percent, times
from harness.views.terminal import reason_line

# The curve ends at the best speed-up, but within these bounds, or one outlier would flatten the rest.
_NARROWEST = 2
_WIDEST = 4
_TICKS = 4


@dataclass(frozen=True)
class Curve:
    """The plot of `fast_p` against p: the corners of its steps, and a mark at each usual threshold."""

    corners: list[Point]
    marks: list[Point]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def render_suite(suite: Suite) -> str:
    values = {
        "suite": suite,
        "curve": curve_of(suite),
        "caveats": caveats(suite),
        "countings": countings(suite),
        "figures": figure_rows(suite),
        "legend": legend(suite),
        "reason_line": reason_line,
        "percent": percent,
        "times": times,
    }
    return render("suite.html", values)


def curve_of(suite: Suite) -> Curve:
    end = min(_WIDEST, max(_NARROWEST, math.ceil(max(suite.speedups, default=0))))

    def fast(p: float) -> float:
        return suite.fast(p) or 0

    def point(p: float, share: float) -> Point:
        return Point(round(100 * p / end, 2), round(100 * (1 - share), 2), f"fast_{p:g} = {share:.1%}")

    share = fast(0)
    corners = [point(0, share)]
    steps = sorted(sample.sure_speedup for sample in suite.firsts if 0 < sample.sure_speedup < end)
    for p in [math.ulp(0), *steps, end]:
        corners.append(point(p, share))
        share = fast(p)
        corners.append(point(p, share))
    x_ticks = [Tick(point(n / 2, 0).x, f"{n / 2:g}") for n in range(2 * end + 1)]
    y_ticks = [Tick(point(0, n / _TICKS).y, f"{n / _TICKS:.0%}") for n in range(_TICKS + 1)]
    return Curve(corners, [point(p, fast(p)) for p in THRESHOLDS], x_ticks, y_ticks)
