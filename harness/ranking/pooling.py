"""Pooling the runs of one entry that count into the figures of its row."""

import array
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.emulation import VERSIONS
from harness.model.run import Run
from harness.ranking.counting import Counting
from harness.ranking.speed import speed_of
from harness.store.summary import HOST_COUNTED, JUDGE_CLOCK, WIDER_DTYPE, Summary


def pool(counted: Sequence[Summary], run_at: Callable[[int], Run], counting: Counting) -> dict[str, Any]:
    """The fields of an entry's `Row` that need no other entry, given its runs in the order of submission.

    The row is of its latest version, or of its fastest if the rules say so and it is a competitor's. A
    version that is wrong on the full range is never the best while another is right there.
    """
    versions: dict[str, list[Summary]] = {}
    for run in counted:
        versions.setdefault(run.sha256, []).append(run)
    ranks_disturbed_runs = kind_named(counting.device_kind).ranks_disturbed_runs
    if ranks_disturbed_runs:  # a disturbed run counts only for a version that has no other
        for sha256, own in versions.items():
            versions[sha256] = [run for run in own if not counting.is_disturbed(run)] or own
    takes_best = counting.rules.best_version and not counting.rules.is_house(counted[0].author)
    shown, bests = _shown_version(counted, versions, takes_best)

    runs = sorted(versions[shown], key=lambda run: run.offset)
    latest = runs[-1]
    scores_us = [run.score_us for run in runs]
    score_us = statistics.median(scores_us)
    spread = _spread(runs, scores_us, score_us)
    times_us = _median_times_us(runs, latest)
    marks = set(" ".join({run.marks for run in runs}).split())
    checked = [run.full_range for run in runs if run.full_range is not None]
    return {
        "offset": latest.offset,
        "author": latest.author,
        "submission": latest.submission,
        "sha256": latest.sha256,
        "submitted_at": clock.from_us(runs[0].submitted_us),
        "run_id": latest.id,
        "runs": len(runs),
        "score_us": round(score_us, 3),
        "low_us": round(score_us / (1 + spread), 3),
        "high_us": round(score_us * (1 + spread), 3),
        "times_us": times_us,
        "speed": speed_of(run_at(latest.offset).benchmarks, times_us),
        "full_range": all(checked) if checked else None,
        "emulated": sorted(marks & VERSIONS.keys()),
        "host_counted": HOST_COUNTED in marks,
        "judge_clock": JUDGE_CLOCK in marks,
        "wider_dtype": WIDER_DTYPE in marks,
        "disturbed": ranks_disturbed_runs and counting.is_disturbed(latest),
        "bests": bests,
    }


def _shown_version(
    counted: Sequence[Summary], versions: dict[str, list[Summary]], shows_best: bool
) -> tuple[str, list[tuple[int, float]]]:
    """The hash of the version that the row shows, and the row's `bests`."""
    narrow = {run.sha256 for run in counted if run.full_range == 0}
    shown = counted[-1].sha256
    all_are_narrow = narrow == versions.keys()
    shows_narrow = all_are_narrow if shows_best else shown in narrow
    bests: list[tuple[int, float]] = []
    for sha256, own in versions.items():
        if (sha256 in narrow) != shows_narrow:
            continue
        score_us = statistics.median([run.score_us for run in own]) if len(own) > 1 else own[0].score_us
        if not bests or score_us < bests[-1][1]:
            bests.append((own[0].submitted_us, round(score_us, 3)))
            if shows_best:
                shown = sha256
    return shown, bests


def _median_times_us(runs: Sequence[Summary], latest: Summary) -> list[float]:
    """The median time at each shape, over the runs that have as many shapes as the latest."""
    packed = [run.times_us for run in runs if len(run.times_us) == len(latest.times_us)]
    all_us = array.array("d", b"".join(packed))
    shapes = len(latest.times_us) // all_us.itemsize
    return [round(statistics.median(all_us[shape::shapes]), 3) for shape in range(shapes)]


def _spread(runs: Sequence[Summary], scores_us: Sequence[float], median_us: float) -> float:
    """Half a score's interval, as a share: the widest of drift, sampling noise and the runs' scatter."""
    mean_us = statistics.fmean(scores_us)
    sampling = statistics.median(run.sampling_error or 0 for run in runs)
    deviation_us = math.dist(scores_us, [mean_us] * len(runs)) / math.sqrt(len(runs) - 1 or 1)
    # 2.5 is 1.96 standard errors of a median, which is 1.25 times as noisy as a mean.
    noise = max(sampling, 2.5 * deviation_us / median_us) / math.sqrt(len(runs))
    return max(kind_named(runs[0].device_kind).drift, noise)
