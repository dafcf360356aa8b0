"""What the terminal views share. Other people's text reaches rich only as `Text`, never as markup."""

import os
import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.store.run import Run
from harness.text import printable

# In a pipe nothing needs to fold, and a row that stays on one line can be grepped.
_PIPE_COLUMNS = 200


def make_console(stderr: bool = False) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty() and "COLUMNS" not in os.environ
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPE_COLUMNS if piped else None
    )


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text, keep="\n\t"), style)


def make_table() -> Table:
    return Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style="bold"
    )


def entry_name(run: Run) -> str:
    return f"{run.author}/{run.submission}" if run.author else run.submission


def figure(value: float) -> str:
    """About four digits, and never finer than the event clock."""
    return f"{value:.2f}" if value < 100 else f"{value:.1f}" if value < 1000 else f"{value:.0f}"
