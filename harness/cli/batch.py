"""Judging a list of submissions, one after another, and showing what came of it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.cli.leaderboard import show_boards
from harness.cli.workspace import Workspace, short
from harness.device.base import Device
from harness.judge.judge import Judge
from harness.judge.options import Options
from harness.judge.prebuild import default_jobs, next_group
from harness.ranking.board import Board, board_of
from harness.ranking.disturbance import disturbed_runs
from harness.ranking.rank import is_current, is_rankable
from harness.store.error_map import ErrorMap
from harness.store.run import Run
from harness.submission.submission import Submission
from harness.text import plural
from harness.verdict import Verdict
from harness.views.error_map import show_error_maps
from harness.views.export import run_json
from harness.views.progress import show_progress
from harness.views.result import show_run
from harness.views.terminal import plain, print_indented


def pending(
    workspace: Workspace, submissions: Sequence[Submission], device: Device, options: Options
) -> list[Submission]:
    """Those that are new or changed for this device."""
    if device.kind == "cpu" and (for_gpu := [s.name for s in submissions if s.wants_gpu]):
        workspace.note(f"Left out, since they ask for a GPU: {', '.join(for_gpu)}")
        submissions = [s for s in submissions if not s.wants_gpu]

    versions: dict[tuple[str, str, str], list[str]] = {}
    runs = workspace.records().runs
    disturbed = disturbed_runs(runs)
    for run in runs:
        counts = run.mode in (options.mode, "leaderboard") and not run.replay and not run.custom_shape
        counts &= not (is_rankable(run) and run.id in disturbed)
        counts &= run.verdict is not Verdict.HARNESS_ERROR and is_current(
            run, workspace.competition.fingerprints
        )
        counts &= run.emulation_allowed == options.emulate or run.verdict is not Verdict.UNSUPPORTED
        if counts and run.device == device.model:
            versions.setdefault((run.task, run.author, run.submission), []).append(run.sha256)

    def is_new(submission: Submission) -> bool:
        # Going back to an older version is a change too, unless several files take turns at one row.
        return submission.sha256 not in versions.get(submission.row, [])[-files[submission.row] :]

    files = Counter(submission.row for submission in submissions)
    new = list(filter(is_new, submissions))
    if not new:
        workspace.note(f"Nothing is new or changed for {device.model}. Name an entry to judge it again.")
    return new


def judge_batch(
    workspace: Workspace, judge: Judge, submissions: Sequence[Submission], options: Options, jobs: int | None
) -> int:
    runs = list(judge_each(workspace, judge, submissions, options, jobs))
    boards = workspace.publish()
    if not workspace.json:
        if len(runs) > 1:
            counts = Counter(run.verdict.value for run in runs)
            summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            workspace.console.print(f"{plural(len(runs), 'run')}: {summary}\n")
        tasks = {run.task for run in runs if is_rankable(run)} if runs else set(workspace.competition.tasks)
        shown = [board for board in boards if board.device == judge.device.model and board.task in tasks]
        show_boards(workspace, shown, runs[0] if len(runs) == 1 else None)
    return max((run.verdict.exit_code for run in runs), default=0)


def judge_each(
    workspace: Workspace, judge: Judge, submissions: Sequence[Submission], options: Options, jobs: int | None
) -> Iterator[Run]:
    """Each run, once it is recorded and reported."""
    jobs = jobs or default_jobs()
    prebuilt: set[tuple[object, str]] = set()
    for number, submission in enumerate(submissions, 1):
        if _version(submission) not in prebuilt and submission.may_build:
            waiting = {_version(s): s for s in submissions[number - 1 :] if _version(s) not in prebuilt}
            if group := next_group(waiting.values(), jobs):
                with show_progress(workspace.errors, f"building {len(group)} entries") as progress:
                    judge.prebuild(group, options, jobs, progress)
                prebuilt.update(map(_version, group))
        subject = f"[{number}/{len(submissions)}] " * (len(submissions) > 1) + submission.name
        with show_progress(workspace.errors, subject) as progress:
            run, attachments = judge.judge(submission, options, progress)
        boards = []
        try:
            workspace.store.add(run, attachments)
            boards = workspace.publish()
        finally:  # a result is worth seeing even if the disk would not take it
            report_run(workspace, run, boards, attachments.error_maps if len(submissions) == 1 else ())
        yield run


def _version(submission: Submission) -> tuple[object, str]:
    return submission.row, submission.source


def report_run(workspace: Workspace, run: Run, boards: Sequence[Board], maps: Sequence[ErrorMap]) -> None:
    workspace.note_gaps(run.sandbox)
    board, console, log = board_of(boards, run), workspace.console, workspace.store.log_path(run)
    if workspace.json:
        workspace.emit(run_json(run, board))
        return
    show_run(console, run, board)
    show_error_maps(console, maps if run.verdict is Verdict.WRONG else ())
    more = [f"log: {short(log)}"] * log.exists() + [f"more: kernelrank show {run.id[-8:]}"]
    print_indented(console, [plain(line, "dim") for line in more])
    console.print()
