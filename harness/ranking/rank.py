"""Which version of each entry a board shows, and who ties with whom."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness import clock
from harness.model.run import Run, VersionKey
from harness.model.terms import Terms, TermsByTask
from harness.ranking.board import Board, Milestone, Row
from harness.ranking.counting import is_current, is_faulty, is_rankable
from harness.ranking.disturbance import disturbed_runs
from harness.ranking.pool import pool
from harness.store.index import Index
from harness.store.summary import version_number

# The entry with this name and no author is what speed-ups are measured from.
BASELINE = "baseline"
# An entry can make its own interval as wide as it likes, so no interval ties scores further apart than this.
_WIDEST_TIE = {"cuda": 0.03, "cpu": 0.35}


def rank(
    runs: Index | Sequence[Run], terms: TermsByTask, withdrawn: Collection[VersionKey] = ()
) -> list[Board]:
    """The boards by task, with GPUs before CPUs."""
    index = runs if isinstance(runs, Index) else Index.of(runs)
    versions, submitted_us = index.table["version"], index.table["submitted_us"]
    current = index.where(lambda run: is_current(run, terms))
    passed, faulty = current & index.where(is_rankable), current & index.where(is_faulty)
    taken_off = _among(versions, np.array([*map(version_number, withdrawn)], np.int64))
    disturbed, reasons = disturbed_runs(index)

    boards = []
    for (task, device, kind), on_board in index.by_board():
        own, stale_runs = passed & on_board, int((on_board & ~current).sum())
        if not (stale_runs or own.any()):
            continue
        own_terms, at_fault = terms.get(task, Terms({})), versions[faulty & on_board]
        late = own & (submitted_us > clock.to_us(own_terms.deadline) if own_terms.deadline else False)
        sound = own & ~late & ~taken_off & ~_among(versions, at_fault)
        counted = np.flatnonzero(sound & ~disturbed)
        counted = counted[np.argsort(submitted_us[counted], kind="stable")]
        set_aside = np.flatnonzero(sound & disturbed).tolist()
        board = Board(
            task,
            device,
            kind,
            rows=_standings(pool(index, _of_latest_versions(index, counted), kind), kind)
            if len(counted)
            else (),
            milestones=_milestones(index, counted),
            ranking_by=index.traits[
                index.table["traits"][np.flatnonzero(own if own.any() else on_board)[-1]]
            ].ranking_by,
            terms=own_terms,
            stale_runs=stale_runs,
            late_runs=int(late.sum()),
            disturbed={index.table["id"][at].decode(): reasons.get(at, "") for at in set_aside},
            faulty=frozenset(at_fault.tolist()),
            withdrawn=frozenset(versions[own & taken_off].tolist()),
        )
        boards.append(board)
    return sorted(boards, key=lambda board: (board.task, board.device_kind == "cpu", board.device))


def _among(values: NDArray[Any], members: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(pd.Index(values).isin(members))  # by hashing; numpy would sort


def _of_latest_versions(index: Index, in_order: NDArray[Any]) -> NDArray[Any]:
    versions = pd.Series(index.table["version"][in_order])
    return in_order[
        (versions == versions.groupby(index.table["entry"][in_order]).transform("last")).to_numpy()
    ]


def _milestones(index: Index, in_order: NDArray[Any]) -> tuple[Milestone, ...]:
    frame = pd.DataFrame(
        {key: index.table[key][in_order] for key in ("version", "entry", "submitted_us", "score_us")}
    )
    versions = frame.groupby("version", sort=False).agg(
        {"entry": "first", "submitted_us": "first", "score_us": "median"}
    )
    best = versions[~(versions["score_us"] >= versions["score_us"].cummin().shift())]
    return tuple(
        Milestone(clock.from_us(at_us), round(score_us, 3), *index.entries[entry][1:])
        for entry, at_us, score_us in best.itertuples(index=False)
    )


def _ties(first: Row, later: Row, device_kind: str) -> bool:
    near = later.score_us <= first.score_us * (1 + _WIDEST_TIE.get(device_kind, 0.0))
    return near and later.low_us <= first.high_us


def _standings(rows: list[Row], device_kind: str) -> tuple[Row, ...]:
    """Going down, a row joins a group if it ties with the group's first row."""
    baseline = next((row for row in rows if (row.author, row.submission) == ("", BASELINE)), None)
    groups: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: (row.score_us, row.submitted_at)):
        if groups and _ties(groups[-1][0], row, device_kind):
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
