"""What a run is doing, on standard error: a spinner in a terminal, and a line for slow steps elsewhere."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from harness.text import printable

_SLOW_STEP_S = 5


@contextmanager
def show_progress(console: Console, subject: str) -> Iterator[Callable[[str], None]]:
    with (_spinner if console.is_terminal else _slow_steps)(console) as show:
        yield lambda step: show(printable(f"{subject}: {step}"))


@contextmanager
def _spinner(console: Console) -> Iterator[Callable[[str], None]]:
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("")
        yield lambda text: bar.update(task, description=text)


@contextmanager
def _slow_steps(console: Console) -> Iterator[Callable[[str], None]]:
    timer = threading.Timer(0, lambda: None)

    def show(text: str) -> None:
        nonlocal timer
        timer.cancel()
        timer = threading.Timer(_SLOW_STEP_S, console.print, [f"{text} ..."])
        timer.start()

    try:
        yield show
    finally:
        timer.cancel()
