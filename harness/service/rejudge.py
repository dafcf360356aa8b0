"""Judging stored versions again: to rank them after a task has changed, and to time them side by side."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

from harness.common.errors import UsageError
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.comparison import settled as enough_rounds
from harness.ranking.counting import is_current
from harness.ranking.pending import on_time_versions, settled
from harness.service.service import Recorded, Service
from harness.views.terminal import entry_name


def rerank(service: Service, task: str | None, top: int, rounds: int, options: Options) -> Iterator[Recorded]:
    """Judge again what a change of task has left unranked, and then time each board's leaders in turns."""
    tasks = [service.competition.task(task).name] if task else [*service.competition.tasks]
    for other in sorted({board.task for board in service.boards.all()} - {*tasks}) if not task else ():
        service.listener(f"Left out {other}, which needs its own --task or --competition.")
    # If a version fails now, the one before it gets its turn in the next pass.
    tried: set[object] = set()
    while stale := [*_stale_versions(service, tasks, options, tried)]:
        tried.update(run.version for run in stale)
        yield from service.judge(_stored(service, stale), options)

    turns = []
    for board in service.boards.all():
        if board.task in tasks and board.device == service.executor.model:
            leaders = _stored(service, (row.latest for row in board.rows if row.rank <= top))
            turns += in_turns(leaders, rounds)
    if not (turns or tried):
        raise UsageError(f"no entry is ranked on {service.executor.model}; judge some with `kernelrank run`")
    yield from service.judge(turns, options)


def in_turns(leaders: Sequence[Submission], rounds: int) -> list[Submission]:
    """Each round starts one entry further on, so that drift and position fall on all alike."""
    return [leaders[(turn + at) % len(leaders)] for turn in range(rounds) for at in range(len(leaders))]


def compare(
    service: Service, pair: Sequence[Submission], options: Options, rounds: int | None
) -> tuple[list[Run], list[Run]]:
    """Judge A, B, B, A and so on, so that drift falls on both alike. It ends at the first run that fails."""
    runs: tuple[list[Run], list[Run]] = ([], [])
    while not (len(runs[0]) == rounds if rounds else enough_rounds(*runs)):
        for side in (1, 0) if len(runs[0]) % 2 else (0, 1):
            runs[side].extend(recorded.run for recorded in service.judge([pair[side]], options))
            if runs[side][-1].verdict is not Verdict.PASSED:
                return runs
        options = dataclasses.replace(options, skip_tests=True)
    return runs


def _stale_versions(
    service: Service, tasks: Sequence[str], options: Options, tried: set[object]
) -> Iterator[Run]:
    """For each entry, the newest on-time version that could be its row and has only stale verdicts."""
    index, rules_of = service.store.index, functools.cache(service.rules)
    for entry in (entry for entry in index.entries() if entry[0] in tasks):
        rules = rules_of(entry[0])
        runs = [
            r for r in index.summaries(entry) if (r.device, r.mode) == (service.executor.model, "leaderboard")
        ]
        stale = {run.sha256 for run in runs if not is_current(run, rules.task_version)}
        stale -= {run.sha256 for run in settled(runs, rules, options)}
        for run in on_time_versions(runs, rules) if stale else ():
            if run.sha256 in stale and not rules.is_withdrawn(run) and (*entry, run.sha256) not in tried:
                yield index.run_at(run.offset)
                break


def _stored(service: Service, runs: Iterable[Run]) -> list[Submission]:
    found = []
    for run in runs:
        if submission := service.stored(run):
            found.append(submission)
        else:
            service.listener(f"Left out {entry_name(run)}: its stored source is missing or was changed.")
    return found
