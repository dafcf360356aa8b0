"""What the terminal views share. Other people's text reaches rich only as `Text`, never as markup."""

import itertools
import os
import sys

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from harness.common.text import printable
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.ranking.board import Row
from harness.ranking.speed import Speed

# In a pipe nothing needs to fold, and a row that stays on one line can be grepped.
_PIPE_COLUMNS = 200
_STACK_HEADING = "Stack (most recent call first):"
_COLOURS = {Verdict.UNSUPPORTED: "yellow", Verdict.HARNESS_ERROR: "magenta"}


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    piped = not stream.isatty() and "COLUMNS" not in os.environ
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPE_COLUMNS if piped else None
    )


def plain(text: str, style: str = "") -> Text:
    """Text that is shown as it is, whatever markup or escape codes it holds."""
    return Text(printable(text, keep="\n\t"), style)


def verdict_text(verdict: Verdict) -> Text:
    usual_colour = "red" if verdict.exit_code else "green"
    return plain(verdict.value, f"bold {_COLOURS.get(verdict, usual_colour)}")


def headline(verdict: Verdict, name: str, rest: str) -> Text:
    return Text.assemble(verdict_text(verdict), " ", plain(name, "bold"), f" {rest}")


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def print_section(console: Console, title: str, content: RenderableType) -> None:
    console.print(plain(f"\n{title}", "bold"))
    console.print(indented(content))


def print_indented(console: Console, lines: list[Text]) -> None:
    for line in lines:
        # Prose wraps between words. Code and its caret, and anything in a pipe, stay on one line.
        wraps = console.is_terminal and not line.plain.startswith(" ")
        parts = line.wrap(console, console.width - 2) if wraps else [line]
        for part in parts:
            console.print(Text("  ") + part, soft_wrap=True)


def make_table(*headers: str) -> Table:
    """Make a table. A header that begins with `>` is for figures, which stand to the right and never fold."""
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style="bold"
    )
    for header in headers:
        if header.startswith(">"):
            table.add_column(header[1:], justify="right", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    return table


def entry_name(run: Run | Row) -> str:
    return f"{run.author}/{run.submission}" if run.author else run.submission


def reason_line(run: Run) -> str:
    """The reason that a run failed, in one line."""
    lines = [line.strip() for line in run.reason_without_hints.splitlines() if line.strip()] or [""]
    gist = next((outcome.reason.strip() for outcome in run.shapes if outcome.reason), lines[0])
    if gist.startswith(("Traceback", 'File "')):
        return lines[-1]
    lines = [line for line in lines if line != _STACK_HEADING]
    if gist.endswith(":"):  # it only announces the line after it
        return next(
            (f"{gist} {after}" for line, after in itertools.pairwise(lines) if line.endswith(gist)), gist
        )
    return gist


def add_speed_columns(table: Table) -> None:
    for header in ("GB/s", "TFLOP/s", "SoL"):
        table.add_column(header, justify="right", no_wrap=True)
    table.add_column("Limit", no_wrap=True)


def speed_cells(speed: Speed | None) -> list[Text]:
    if speed is None:
        return [plain("-")] * 4
    decimals = 0 if speed.light_share >= 0.1 else 1
    share = f"{speed.light_share:.{decimals}%}"
    return [plain(_rate(speed.gb_s)), plain(_rate(speed.tflop_s)), plain(share), plain(speed.limit)]


def _rate(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def figure(value: float) -> str:
    """Format a time with about four digits, and never finer than the event clock."""
    if value < 100:
        return f"{value:.2f}"
    if value < 1000:
        return f"{value:.1f}"
    return f"{value:.0f}"
