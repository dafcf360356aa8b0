"""Two entries side by side in the terminal."""

from collections.abc import Sequence

from rich.console import Console

from harness.common.text import plural
from harness.model.run import Run
from harness.model.task import shape_label
from harness.ranking.comparison import FASTER, SLOWER, Difference
from harness.views.terminal import figure, make_table, plain

_COLOURS = {FASTER: "bold green", SLOWER: "bold red"}


def show_comparison(
    console: Console, a: str, b: str, a_runs: Sequence[Run], found: Sequence[Difference]
) -> None:
    console.print(plain(f"A: {a}   B: {b}", "bold"))
    setting = f"{a_runs[0].task} on {a_runs[0].device}, {plural(len(a_runs), 'run')} of each"
    console.print(plain(setting, "dim"))
    table = make_table("Shape", ">A µs", ">B µs", ">Change", ">99% interval", "B is")
    for difference in found:
        table.add_row(
            plain(shape_label(difference.shape)) if difference.shape is not None else plain("score", "bold"),
            figure(difference.a_us),
            figure(difference.b_us),
            f"{difference.ratio - 1:+.1%}",
            f"{difference.low - 1:+.1%} to {difference.high - 1:+.1%}",
            plain(difference.answer, _COLOURS.get(difference.answer, "")),
        )
    console.print(table)
