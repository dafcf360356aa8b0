"""Boards that stay up to date at the foot of the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live

from harness.ranking.board import Board
from harness.store.run import Run
from harness.views.table import render_boards
from harness.views.terminal import plain


@contextmanager
def live_boards(console: Console, status: str) -> Iterator[Callable[[Sequence[Board], Run | None], None]]:
    """In a pipe, each state is printed in turn."""
    footer = plain(status, "bold cyan")
    if not console.is_terminal:
        console.print(footer)
        yield lambda boards, run: console.print(render_boards(boards, run, console.width))
        return
    with Live(footer, console=console, auto_refresh=False, transient=True) as live:

        def show(boards: Sequence[Board], run: Run | None) -> None:
            live.update(Group(footer, render_boards(boards, run, console.width, brief=True)), refresh=True)

        yield show
