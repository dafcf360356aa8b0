"""`kernelrank watch`"""

import queue
import threading
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from harness.cli import values
from harness.cli.lookup import read_entries
from harness.cli.results import show_recorded
from harness.cli.workspace import Workspace, short
from harness.common.errors import UsageError
from harness.model.refusal import Refusal
from harness.model.run import Run
from harness.model.submission import Submission
from harness.ranking.board import Board
from harness.service.pending import new_or_changed
from harness.service.tools import warm_up
from harness.submission.find import entries_under
from harness.submission.helpers import helper_files
from harness.submission.saves import Saves
from harness.views.live import live_boards
from harness.views.table import TOP

_REFRESH_S = 0.25


def execute(workspace: Workspace, arguments: Namespace) -> int:
    watch = _Watch(workspace, arguments)
    workspace.prepare_results()
    threading.Thread(target=watch.take_saves, daemon=True).start()
    with suppress(KeyboardInterrupt):
        watch.serve()
    return 0


class _Watch:
    """Judges entries as they are saved, and shows the boards in between."""

    def __init__(self, workspace: Workspace, arguments: Namespace) -> None:
        self._workspace = workspace
        self._arguments = arguments
        self._options = workspace.options()
        self._folder = workspace.home / "submissions"
        self._tasks = workspace.competition.names
        self._entries_by_file: dict[Path, list[Path]] = {}
        self._last: Run | None = None
        self._saved: queue.SimpleQueue[list[Submission]] = queue.SimpleQueue()
        # Before the first reading, so that no save falls between the two.
        self._saves = Saves(self._files_and_helpers)
        for target in arguments.entries:
            if not (values.path(target).is_dir() or (self._folder / target).is_dir()):
                workspace.find([target], arguments.task)  # a misspelt name is an error
        self._first = read_entries(workspace, self._files(), arguments)

    def serve(self) -> None:
        """Judge what is there now, and then each save."""
        backend = self._workspace.backend
        submissions = self._first if self._arguments.entries else self._backlog()
        while True:
            try:
                for recorded in backend.judge(submissions, self._options):
                    show_recorded(self._workspace, recorded, with_maps=len(submissions) == 1)
                    self._last = recorded.run
            except Refusal as refusal:  # by a server, which may take the next save
                self._workspace.note(f"Not taken: {refusal}", once=False)
            saved = self._wait(backend.model)
            submissions = [submission for submission in saved if self._fits(submission, backend.kind)]

    def _backlog(self) -> list[Submission]:
        """What to judge before the first save. A server gets no file that was neither named nor saved."""
        if self._workspace.remote:
            return []
        service = self._workspace.service
        is_for_next_save = self._options.shape is not None
        submissions = [] if is_for_next_save else new_or_changed(service, self._first, self._options)
        if not submissions:
            warm_up(service)
        return submissions

    def take_saves(self) -> None:
        """Read files as they are saved, also during a run, since a deadline goes by when a file was read."""
        while True:
            saved = self._saves.poll()
            entry_files = [entry for path in saved for entry in self._entries_by_file.get(path, ())]
            for file in dict.fromkeys(entry_files):
                try:
                    self._saved.put(read_entries(self._workspace, [file], self._arguments))
                except UsageError as error:
                    self._workspace.note(f"Left out {short(file)}: {error}", once=False)

    def _fits(self, submission: Submission, device_kind: str) -> bool:
        try:
            return bool(self._options.shapes(submission.task, device_kind))
        except UsageError as error:
            self._workspace.note(f"Left out {submission.path}: {error}", once=False)
            return False

    def _files(self) -> list[Path]:
        files = [] if self._arguments.entries else entries_under(self._folder, self._tasks)
        for target in self._arguments.entries:
            with suppress(UsageError):  # it may be gone for a moment
                files += self._workspace.find([target], self._arguments.task)
        return files

    def _files_and_helpers(self) -> list[Path]:
        """List the files to watch, and note which entries each belongs to."""
        self._entries_by_file = {}
        for entry in self._files():
            for file in (entry, *helper_files(entry, self._tasks)):
                self._entries_by_file.setdefault(file, []).append(entry)
        return [*self._entries_by_file]

    def _wait(self, device: str) -> list[Submission]:
        """Keep the boards on the screen until something is saved, and return what was."""
        workspace = self._workspace
        watched = ", ".join(self._arguments.entries) or f"{short(self._folder)}/"
        console = workspace.console  # which also ends the spinner
        if workspace.json:
            console = workspace.errors
        is_first_look = True
        shown_stamp = None
        with live_boards(console, f"Watching {watched}; Ctrl-C ends it.") as show:
            while True:
                with suppress(queue.Empty):
                    return self._latest(self._saved.get(timeout=0 if is_first_look else _REFRESH_S))
                stamp = workspace.backend.stamp()
                needs_drawing = is_first_look or stamp != shown_stamp
                is_first_look = False
                shown_stamp = stamp
                if needs_drawing and not workspace.json:
                    show(self._boards(device), self._last)

    def _boards(self, device: str) -> list[Board]:
        """The device's boards: that of the task judged last, or of --task, or else all of them."""
        task = self._last.task if self._last else self._arguments.task
        boards = self._workspace.backend.shown_boards(TOP)
        return [board for board in boards if board.device == device and task in (None, board.task)]

    def _latest(self, saved: list[Submission]) -> list[Submission]:
        """Keep the last save of each file, and also the last one that was on time."""
        while not self._saved.empty():
            saved += self._saved.get()
        latest = {}
        for submission in saved:
            is_late = self._workspace.backend.is_late(submission.row, submission.submitted_at)
            latest[submission.folder, submission.path, is_late] = submission
        return list(latest.values())
