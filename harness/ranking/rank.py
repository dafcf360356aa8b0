"""Which runs count, how they pool into rows, and who ties with whom."""

import dataclasses
import math
import statistics
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from harness.compat.marks import VERSIONS
from harness.ranking.board import Board, Milestone, Row
from harness.ranking.disturbance import disturbed_runs
from harness.store.run import METHOD, Run, VersionKey
from harness.verdict import Verdict

Fingerprints = Mapping[tuple[str, str], str]

# The entry with this name and no author is what speed-ups are measured from.
BASELINE = "baseline"
# How far a score moves between runs when nothing has changed. One run's samples cannot show this.
_DRIFT = {"cuda": 0.005, "cpu": 0.15}
# An entry can make its own interval as wide as it likes, so no interval ties scores further apart than this.
_WIDEST_TIE = {"cuda": 0.03, "cpu": 0.35}

_BOARD = ["task", "device", "device_kind"]
_ROW = [*_BOARD, "author", "submission"]


def is_current(run: Run, fingerprints: Fingerprints) -> bool:
    return (
        run.fingerprint == fingerprints.get((run.task, run.device_kind))
        and run.method == METHOD
        and run.emulation_versions.items() <= VERSIONS.items()
    )


def is_rankable(run: Run) -> bool:
    in_earnest = run.mode == "leaderboard" and not run.replay and not run.custom_shape
    return in_earnest and run.verdict is Verdict.PASSED and bool(run.score_us)


def is_faulty(run: Run) -> bool:
    """Whether it takes its version off the board. No entry need be right at a shape of someone's own."""
    return run.verdict in (Verdict.WRONG, Verdict.UNFAIR) and not run.custom_shape


def rank(
    runs: Sequence[Run], fingerprints: Fingerprints, withdrawn: Collection[VersionKey] = ()
) -> list[Board]:
    """The boards by task, with GPUs before CPUs."""
    if not runs:
        return []
    disturbed = disturbed_runs(runs)
    frame = pd.DataFrame(
        {key: [getattr(run, key) for run in runs] for key in [*_ROW, "sha256", "submitted_at", "score_us"]}
    )
    frame["current"] = [is_current(run, fingerprints) for run in runs]
    frame["passed"] = [is_rankable(run) for run in runs]
    frame["withdrawn"] = [run.version in withdrawn for run in runs]
    frame["rankable"] = frame["passed"] & ~frame["withdrawn"]
    frame["steady"] = [run.id not in disturbed for run in runs]
    frame["faulty"] = [is_faulty(run) for run in runs]

    boards = []
    for _, on_board in frame.groupby(_BOARD):
        current = on_board[on_board["current"]].sort_values("submitted_at", kind="stable")
        sound = current[current["rankable"] & ~current.groupby([*_ROW, "sha256"])["faulty"].transform("any")]
        set_aside = {runs[i].id: disturbed[runs[i].id] for i in sound[~sound["steady"]].index}
        sound = sound[sound["steady"]]
        shown = sound[sound["sha256"] == sound.groupby(_ROW)["sha256"].transform("last")]
        rows = [_pool([runs[i] for i in sorted(indexes)]) for indexes in shown.groupby(_ROW).groups.values()]
        first, stale_runs = runs[on_board.index[0]], len(on_board) - len(current)
        faulty, taken_off = (
            frozenset(runs[i].version for i in current[current[key]].index) for key in ("faulty", "withdrawn")
        )
        if stale_runs or current["passed"].any():
            board = Board(
                first.task,
                first.device,
                first.device_kind,
                rows=_standings(rows),
                stale_runs=stale_runs,
                disturbed=set_aside,
                milestones=_milestones(sound),
                fingerprint=fingerprints.get((first.task, first.device_kind)),
                faulty=faulty,
                withdrawn=taken_off,
            )
            boards.append(board)
    return sorted(boards, key=lambda board: (board.task, board.device_kind == "cpu", board.device))


def _milestones(sound: pd.DataFrame) -> tuple[Milestone, ...]:
    versions = sound.groupby(["author", "submission", "sha256"], sort=False, as_index=False).agg(
        at=("submitted_at", "first"), score_us=("score_us", "median")
    )
    best = versions[~(versions["score_us"] >= versions["score_us"].cummin().shift())]
    return tuple(map(Milestone, best["at"], best["score_us"].round(3), best["author"], best["submission"]))


def _pool(runs: list[Run]) -> Row:
    scores_us = [run.score_us for run in runs if run.score_us]
    score_us = statistics.median(scores_us)
    spread = _uncertainty(runs, scores_us)
    by_shape = zip(*(run.benchmarks for run in runs), strict=False)
    checked = [run.full_range for run in runs if run.full_range is not None]
    return Row(
        rank=0,
        tied=False,
        score_us=round(score_us, 3),
        low_us=round(score_us / (1 + spread), 3),
        high_us=round(score_us * (1 + spread), 3),
        times_us=tuple(round(statistics.median(b.time_us for b in shape), 3) for shape in by_shape),
        speedup=None,
        full_range=all(checked) if checked else None,
        emulated=tuple(sorted({name for run in runs for name in run.emulated})),
        host_counted=any(benchmark.host_counted for run in runs for benchmark in run.benchmarks),
        judge_clock=any(benchmark.clock == "judge" for run in runs for benchmark in run.benchmarks),
        runs=tuple(runs),
    )


def _uncertainty(runs: list[Run], scores_us: list[float]) -> float:
    """The score's interval as a share of it: the widest of drift, sampling noise and the runs' scatter."""
    sampling = statistics.median(
        math.hypot(*((b.high_us - b.low_us) / 2 / b.time_us for b in run.benchmarks)) / len(run.benchmarks)
        for run in runs
    )
    # 2.5 is 1.96 standard errors of a median, which is 1.25 times as noisy as a mean.
    scatter = 2.5 * statistics.stdev(scores_us) / statistics.median(scores_us) if len(runs) > 1 else 0.0
    return max(_DRIFT.get(runs[0].device_kind, 0.0), max(sampling, scatter) / math.sqrt(len(runs)))


def _ties(first: Row, later: Row) -> bool:
    near = later.score_us <= first.score_us * (1 + _WIDEST_TIE.get(first.latest.device_kind, 0.0))
    return near and later.low_us <= first.high_us


def _standings(rows: list[Row]) -> tuple[Row, ...]:
    """Going down, a row joins a group if it ties with the group's first row."""
    baseline = next(
        (row for row in rows if (row.latest.author, row.latest.submission) == ("", BASELINE)), None
    )
    groups: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: (row.score_us, row.runs[0].submitted_at)):
        if groups and _ties(groups[-1][0], row):
            groups[-1].append(row)
        else:
            groups.append([row])
    ranked: list[Row] = []
    for group in groups:
        place = len(ranked) + 1
        for row in group:
            speedup = round(baseline.score_us / row.score_us, 3) if baseline else None
            ranked.append(dataclasses.replace(row, rank=place, tied=len(group) > 1, speedup=speedup))
    return tuple(ranked)
