"""From the runs of the versions that a board shows to its rows, all at once."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness import clock
from harness.ranking.board import Row
from harness.ranking.speed import speed_from
from harness.store.index import Index

# How far a score moves between runs when nothing has changed. One run's samples cannot show this.
_DRIFT = {"cuda": 0.005, "cpu": 0.15}


def pool(index: Index, positions: NDArray[Any], device_kind: str) -> list[Row]:
    """A row for each entry among these runs, not yet ranked."""
    positions = positions[np.lexsort((positions, index.table["entry"][positions]))]
    runs = index.table[positions]
    _, starts, groups, counts = np.unique(
        runs["entry"], return_index=True, return_inverse=True, return_counts=True
    )
    scores_us, spreads = _scores(runs, groups, counts, device_kind)
    traits_at, rows = runs["traits"].tolist(), []
    latest_runs = pd.DataFrame(runs[starts + counts - 1]).itertuples()
    for start, count, score_us, spread, times_us, first_us, latest in zip(
        starts.tolist(),
        counts.tolist(),
        scores_us,
        spreads,
        _shape_times(index, runs, groups, np.minimum.reduceat(runs["shapes"], starts)),
        runs["submitted_us"][starts].tolist(),
        latest_runs,
        strict=True,
    ):
        last: Any = latest
        traits = [index.traits[at] for at in set(traits_at[start : start + count])]
        checked = [run.full_range for run in traits if run.full_range is not None]
        work = last.operations, last.read_bytes, last.floor_us
        row = Row(
            author=index.entries[last.entry][1],
            submission=index.entries[last.entry][2],
            sha256=last.sha256.decode(),
            submitted_at=clock.from_us(first_us),
            run_id=last.id.decode(),
            score_us=round(score_us, 3),
            low_us=round(score_us / (1 + spread), 3),
            high_us=round(score_us * (1 + spread), 3),
            times_us=times_us,
            speed=speed_from(work, index.traits[last.traits].limit, times_us),
            full_range=all(checked) if checked else None,
            emulated=tuple(sorted({name for run in traits for name in run.emulated})),
            host_counted=any(run.host_counted for run in traits),
            judge_clock=any(run.judge_clock for run in traits),
            runs=index.runs(positions[start : start + count]),
        )
        rows.append(row)
    return rows


def _scores(
    runs: NDArray[Any], groups: NDArray[Any], counts: NDArray[Any], device_kind: str
) -> tuple[list[float], list[float]]:
    """Medians, and their intervals as shares: the widest of drift, sampling noise and the runs' scatter."""
    scores = pd.Series(runs["score_us"]).groupby(groups)
    scores_us = scores.median()
    sampling = pd.Series(runs["sampling"]).groupby(groups).median()
    # 2.5 is 1.96 standard errors of a median, which is 1.25 times as noisy as a mean.
    scatter = 2.5 * scores.std().fillna(0) / scores_us
    spreads = np.maximum(_DRIFT.get(device_kind, 0.0), np.maximum(sampling, scatter) / np.sqrt(counts))
    return scores_us.tolist(), spreads.tolist()


def _shape_times(
    index: Index, runs: NDArray[Any], groups: NDArray[Any], shapes: NDArray[Any]
) -> list[tuple[float, ...]]:
    """For each row, the median at each of its `shapes` shapes."""
    places = np.minimum(runs["first_time"][:, None] + np.arange(shapes.max()), len(index.times_us) - 1)
    medians = pd.DataFrame(index.times_us[places]).groupby(groups).median().to_numpy().tolist()
    return [
        tuple(round(time_us, 3) for time_us in row[:count])
        for row, count in zip(medians, shapes.tolist(), strict=True)
    ]
