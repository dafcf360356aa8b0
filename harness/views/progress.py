"""What a run is doing, on standard error: a spinner in a terminal, and a line for slow steps elsewhere."""

import threading
from typing import TYPE_CHECKING

from rich.console import Console

from harness.common.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SLOW_STEP_S = 5


class ProgressLine:
    """Shows the latest step, until it is cleared."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._timer = threading.Timer(0, lambda: None)
        self._spinner: Progress | None = None

    def show(self, text: str) -> None:
        self._timer.cancel()
        if not self._console.is_terminal:
            self._timer = threading.Timer(_SLOW_STEP_S, self._console.print, [f"{printable(text)} ..."])
            self._timer.start()
            return
        if self._spinner is None:
            # Imported late, since most commands show no step.
            from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

            columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
            self._spinner = Progress(
                *columns, console=self._console, transient=True, refresh_per_second=4, redirect_stdout=False
            )
            self._spinner.add_task("")
            self._spinner.start()
        self._spinner.update(self._spinner.task_ids[0], description=printable(text))

    def clear(self) -> None:
        self._timer.cancel()
        if self._spinner:
            self._spinner.stop()
        self._spinner = None
