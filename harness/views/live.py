"""Boards that stay up to date at the foot of the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live

from harness.model.run import Run
from harness.ranking.board import Board
from harness.views.table import render_boards, rows_of
from harness.views.terminal import plain

# So that the last result stays on the screen.
_TOP = 8


@contextmanager
def live_boards(console: Console, status: str) -> Iterator[Callable[[Sequence[Board], Run | None], None]]:
    """Yield a function that redraws the boards. In a pipe, each state is printed in turn."""
    footer = plain(status, "bold cyan")
    if not console.is_terminal:
        console.print(footer)
        yield lambda boards, run: console.print(
            render_boards(boards, console.width, rows_of([run] if run else []))
        )
        return
    with Live(footer, console=console, auto_refresh=False, transient=True) as live:

        def show(boards: Sequence[Board], run: Run | None) -> None:
            own = rows_of([run] if run else [])
            live.update(
                Group(footer, render_boards(boards, console.width, own, _TOP, brief=True)), refresh=True
            )

        yield show
