"""`kernelrank watch`"""

import queue
import threading
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli import values
from harness.cli.judges import Alone
from harness.cli.judging import open_judge
from harness.cli.run import read_entries, run_options
from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.model.run import Run
from harness.model.submission import Submission
from harness.submission.find import entries_under
from harness.submission.saves import Saves

if TYPE_CHECKING:
    from harness.judge.judge import Judge

_REFRESH_S = 0.25


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    watch = _Watch(workspace, arguments)
    workspace.store.create()
    threading.Thread(target=watch.take_saves, daemon=True).start()
    with suppress(KeyboardInterrupt), open_judge(workspace, arguments.device) as judge:
        watch.serve(judge)
    return 0


class _Watch:
    def __init__(self, workspace: Workspace, arguments: Namespace) -> None:
        self._workspace = workspace
        self._arguments = arguments
        self._options = run_options(arguments)
        self._folder = workspace.home / "submissions"
        self._last: Run | None = None
        self._saved: queue.SimpleQueue[list[Submission]] = queue.SimpleQueue()
        # Before the first reading, so that no save falls between the two.
        self._saves = Saves(self._files)
        for target in arguments.entries:
            if not (values.path(target).is_dir() or (self._folder / target).is_dir()):
                workspace.find([target], arguments.task)  # a misspelt name is an error
        self._first = read_entries(workspace, self._files(), arguments)

    def serve(self, judge: "Judge") -> None:
        from harness.cli.batch import judge_each, pending  # slow to import, so after the fork server starts

        workspace, options, submissions = self._workspace, self._options, self._first
        judges = Alone(workspace, judge, self._arguments.jobs)
        if not self._arguments.entries:  # --shape is for the next save, not for a backlog
            submissions = pending(workspace, submissions, judges, options) if options.shape is None else []
        for submission in submissions:
            options.shapes(submission.task, judges.kind)  # a wrong --shape ends it at once
        if not submissions:
            judge.warm_up()
        while True:
            fitting = [submission for submission in submissions if self._fits(submission, judges.kind)]
            for run in judge_each(workspace, judges, fitting, options):
                self._last = run
            submissions = self._wait(judges.model)

    def take_saves(self) -> None:
        """Also while an entry is being judged, since a deadline goes by when a file was read."""
        while True:
            if saved := read_entries(self._workspace, self._saves.poll(), self._arguments):
                self._saved.put(saved)

    def _fits(self, submission: Submission, device_kind: str) -> bool:
        try:
            return bool(self._options.shapes(submission.task, device_kind))
        except UsageError as error:
            self._workspace.note(f"Left out {submission.path}: {error}", once=False)
            return False

    def _files(self) -> list[Path]:
        files = [] if self._arguments.entries else entries_under(self._folder)
        for target in self._arguments.entries:
            with suppress(UsageError):  # it may be gone for a moment
                files += self._workspace.find([target], self._arguments.task)
        return files

    def _wait(self, device: str) -> list[Submission]:
        from harness.views.live import live_boards

        workspace, stamp = self._workspace, None
        watched = ", ".join(self._arguments.entries) or f"{short(self._folder)}/"
        console = workspace.errors if workspace.json else workspace.console
        with live_boards(console, f"Watching {watched}; Ctrl-C ends it.") as show:
            while True:
                with suppress(queue.Empty):
                    return self._latest(self._saved.get(timeout=_REFRESH_S if stamp else 0))
                if stamp != (stamp := (workspace.store.stamp(),)) and not workspace.json:
                    task = self._last.task if self._last else self._arguments.task
                    boards = [b for b in workspace.publish() if b.device == device and task in (None, b.task)]
                    show(boards, self._last)

    def _latest(self, saved: list[Submission]) -> list[Submission]:
        """Of a file that was saved several times meanwhile, the last; and the last that was on time."""
        while not self._saved.empty():
            saved += self._saved.get()
        terms = self._workspace.competition.terms
        return [*{(s.folder, s.path, terms[s.task.name].is_late(s.submitted_at)): s for s in saved}.values()]
