"""`kernelrank watch`"""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli import values
from harness.cli.judging import open_judge
from harness.cli.run import read_entries, run_options
from harness.cli.workspace import Workspace, short
from harness.errors import UsageError
from harness.store.run import Run
from harness.submission.find import entries_under, find_entries
from harness.submission.saves import Saves
from harness.submission.submission import Submission

if TYPE_CHECKING:
    from harness.judge.judge import Judge


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    watch = _Watch(workspace, arguments)
    workspace.store.create()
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
        # Before the first reading, so that no save falls between the two.
        self._saves = Saves(self._files)
        named = [target for target in arguments.entries if not values.path(target).is_dir()]
        find_entries(named, workspace.submissions, arguments.task)  # a misspelt name is an error
        self._first = read_entries(workspace, self._files(), arguments)

    def serve(self, judge: "Judge") -> None:
        from harness.cli.batch import judge_each, pending  # slow to import, so after the fork server starts

        submissions = self._first
        if not self._arguments.entries:
            tried_out = self._options.shape is not None  # that is for the next save, not for a backlog
            submissions = (
                [] if tried_out else pending(self._workspace, submissions, judge.device, self._options)
            )
        for submission in submissions:
            self._options.shapes(submission.task, judge.device.kind)  # a wrong --shape ends it at once
        if not submissions:
            judge.warm_up()
        while True:
            try:
                for run in judge_each(
                    self._workspace, judge, submissions, self._options, self._arguments.jobs
                ):
                    self._last = run
            except UsageError as error:  # such as a --shape that does not suit a newcomer's task
                self._workspace.note(str(error), once=False)
            submissions = self._wait(judge.device.model)

    def _files(self) -> list[Path]:
        files = [] if self._arguments.entries else entries_under(self._folder)
        for target in self._arguments.entries:
            with suppress(UsageError):  # it may be gone for a moment
                files += find_entries([target], self._workspace.submissions, self._arguments.task)
        return files

    def _wait(self, device: str) -> list[Submission]:
        from harness.views.live import live_boards

        workspace, stamp = self._workspace, None
        watched = ", ".join(self._arguments.entries) or f"{short(self._folder)}/"
        console = workspace.errors if workspace.json else workspace.console
        with live_boards(console, f"Watching {watched}; Ctrl-C ends it.") as show:
            while not (saved := read_entries(workspace, self._saves.poll(), self._arguments)):
                if not workspace.json and stamp != (stamp := workspace.store.stamp()):
                    task = self._last.task if self._last else self._arguments.task
                    boards = [b for b in workspace.publish() if b.device == device and task in (None, b.task)]
                    show(boards, self._last)
        return saved
