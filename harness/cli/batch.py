"""Judging a list of submissions, recording each run, and showing what came of it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.cli.judges import Judges
from harness.cli.leaderboard import show_boards
from harness.cli.workspace import Workspace, short
from harness.model.error_map import ErrorMap
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.board import Board, board_of
from harness.ranking.counting import is_rankable
from harness.ranking.deadline import backdated
from harness.ranking.pending import new_or_changed
from harness.text import plural
from harness.views.error_map import show_error_maps
from harness.views.export import run_json
from harness.views.result import show_run
from harness.views.table import rows_of
from harness.views.terminal import plain, print_indented


def pending(
    workspace: Workspace, submissions: Sequence[Submission], judges: Judges, options: Options
) -> list[Submission]:
    """Those that are new or changed for this device."""
    if judges.kind == "cpu" and (for_gpu := [s.name for s in submissions if s.wants_gpu]):
        workspace.note(f"Left out, since they ask for a GPU: {', '.join(for_gpu)}")
        submissions = [s for s in submissions if not s.wants_gpu]

    new = new_or_changed(
        workspace.records().index, workspace.competition.terms, submissions, judges.model, options
    )
    if not new:
        workspace.note(f"Nothing is new or changed for {judges.model}. Name an entry to judge it again.")
    return new


def judge_batch(
    workspace: Workspace,
    judges: Judges,
    submissions: Sequence[Submission],
    options: Options,
    earlier: Sequence[Run] = (),
) -> int:
    """`earlier` are its runs from before it was stopped."""
    if earlier:
        total = len(earlier) + len(submissions)
        workspace.note(
            f"Going on with a batch that was stopped: {len(earlier):,} of {total:,} are judged already."
        )
    for run in earlier if workspace.json else ():
        report_run(workspace, run, workspace.publish(), ())
    runs = [*earlier, *judge_each(workspace, judges, submissions, options)]
    boards = workspace.publish()
    if not workspace.json:
        if len(runs) > 1:
            counts = Counter(run.verdict.value for run in runs)
            summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            workspace.console.print(f"{plural(len(runs), 'run')}: {summary}\n")
        tasks = {run.task for run in runs if is_rankable(run)} if runs else set(workspace.competition.tasks)
        shown = [board for board in boards if board.device == judges.model and board.task in tasks]
        show_boards(workspace, shown, rows_of(runs))
    return max((run.verdict.exit_code for run in runs), default=0)


def judge_each(
    workspace: Workspace, judges: Judges, submissions: Sequence[Submission], options: Options
) -> Iterator[Run]:
    """Each run, once it is recorded and reported."""
    terms, index = workspace.competition.terms, workspace.records().index
    submissions = [backdated(submission, terms[submission.task.name], index) for submission in submissions]
    for run, attachments in judges.judge_all(submissions, options):
        boards = []
        try:
            workspace.store.add(run, attachments)
            boards = workspace.publish()
        finally:  # a result is worth seeing even if the disk would not take it
            report_run(workspace, run, boards, attachments.error_maps if len(submissions) == 1 else ())
        yield run


def report_run(workspace: Workspace, run: Run, boards: Sequence[Board], maps: Sequence[ErrorMap]) -> None:
    workspace.note_gaps(run.sandbox)
    board, console, log = board_of(boards, run), workspace.console, workspace.store.log_path(run)
    if workspace.json:
        workspace.emit(run_json(run, board))
        return
    show_run(console, run, board)
    show_error_maps(console, maps if run.verdict is Verdict.WRONG else ())
    more = [f"log: {short(log)}"] * log.exists() + [f"more: {workspace.command('show', 'RUN', run.id[-8:])}"]
    print_indented(console, [plain(line, "dim") for line in more])
    console.print()
