"""Boards that stay up to date at the foot of the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from harness.model.run import Run
from harness.ranking.board import Board
from harness.views.table import render_boards, rows_of
from harness.views.terminal import entry_name, figure, headline, plain, reason_line

# So that the last result stays on the screen.
_TOP = 8


@contextmanager
def live_boards(console: Console, status: str) -> Iterator[Callable[[Sequence[Board], Run | None], None]]:
    """Yield a function that redraws the boards. In a pipe, each state is printed in turn."""
    footer = plain(status, "bold cyan")
    if not console.is_terminal:
        console.print(footer)

        def print_boards(boards: Sequence[Board], run: Run | None) -> None:
            own = rows_of([run] if run else [])
            console.print(render_boards(boards, console.width, own))

        yield print_boards
        return
    with Live(footer, console=console, auto_refresh=False, transient=True) as live:

        def show(boards: Sequence[Board], run: Run | None) -> None:
            own = rows_of([run] if run else [])
            tables = render_boards(boards, console.width, own, _TOP, brief=True)
            heading = [_verdict_line(run), footer] if run else [footer]
            live.update(Group(*heading, tables), refresh=True)

        yield show


def _verdict_line(run: Run) -> Text:
    """The last run in one line, since a long reason pushes its own heading off a small screen."""
    detail = f"{figure(run.score_us)} µs" if run.score_us else reason_line(run)
    line = headline(run.verdict, entry_name(run), detail)
    line.no_wrap = True
    line.overflow = "ellipsis"
    return line
