"""A sweep as one HTML page, with a plot of the scores against each constant."""

from dataclasses import dataclass

from harness.ranking.sweep import Effect, Sweep
from harness.views.page.axis import LogAxis, Point, Tick
from harness.views.page.render import render
from harness.views.sweep import NO_SUCH_CONSTANT, conclusions, remark_on, why_no_time
from harness.views.terminal import figure

# As many labels as fit across a phone.
_MOST_LABELS = 8


@dataclass(frozen=True)
class EffectPlot:
    """Every variant's score over one constant's values, and the best at each value."""

    effect: Effect
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[Point]
    bests: list[Point]


def render_sweep(sweep: Sweep) -> str:
    best = sweep.best
    values = {
        "sweep": sweep,
        "conclusions": [*conclusions(sweep)],
        "plots": [_plot(sweep, effect) for effect in sweep.effects] if best else [],
        "remarks": [remark_on(variant, best, sweep.written) for variant in sweep.ranked],
        "why_no_time": why_no_time,
        "no_such_constant": NO_SUCH_CONSTANT,
    }
    return render("sweep.html", values)


def _plot(sweep: Sweep, effect: Effect) -> EffectPlot:
    contenders = sweep.contenders
    y = LogAxis.around([variant.score_us for variant in contenders], upward=True)
    places = {
        value: round(100 * (at + 0.5) / len(effect.best_us), 2) for at, value in enumerate(effect.best_us)
    }
    points = [
        Point(places[it.setting[effect.name]], y.place(it.score_us), f"{it.label}: {figure(it.score_us)} µs")
        for it in contenders
    ]
    bests = [next((point for point in points if point.x == x), None) for x in places.values()]
    ticks = [Tick(x, value) for value, x in places.items()]
    return EffectPlot(
        effect, ticks[:: 1 + (len(ticks) - 1) // _MOST_LABELS], y.ticks, points, [*filter(None, bests)]
    )
