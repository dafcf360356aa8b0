"""How each version of an entry has fared."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.ranking.boards import Boards
from harness.ranking.counting import Exclusion, is_current
from harness.store.history import Version
from harness.store.summary import Summary


@dataclass(frozen=True)
class Standing:
    """How one version has fared on one model of device."""

    task: str
    author: str
    submission: str
    version: int
    sha256: str
    device: str
    submitted_at: str
    verdict: Verdict
    score_us: float | None
    rank: int | None
    withdrawn: bool
    stale: bool
    late: bool
    run_ids: list[str]


def standings(versions: Sequence[Version], boards: Boards) -> Iterator[Standing]:
    """The standing of each version, on each device that it was judged on."""
    for version in versions:
        for device in dict.fromkeys(run.device for run in version.runs):
            yield _standing(version.number, [run for run in version.runs if run.device == device], boards)


def _standing(number: int, runs: Sequence[Run], boards: Boards) -> Standing:
    first = runs[0]
    row = boards.placing(first).row
    counting = boards.counting((first.task, first.device, first.device_kind))
    exclusions = counting.exclusions([Summary.of(run) for run in runs])
    current = [
        run
        for run in runs
        if is_current(Summary.of(run), counting.task_version)
        and exclusions.get(run.id) not in (Exclusion.REPLACED, Exclusion.STALE)
    ]
    own = [run for run in current or runs if not (run.custom_shape or run.original)]
    steady = [run for run in own if not counting.is_disturbed(Summary.of(run))]
    if kind_named(first.device_kind).ranks_disturbed_runs:
        steady = steady or own
    rankable = [run for run in steady if run.rankable]
    scores_us = [run.score_us for run in rankable or steady if run.score_us]
    is_shown = row is not None and (row.submission, row.sha256) == (first.submission, first.sha256)
    # A fault keeps a version off the board, so it says more than a later pass does.
    faulty = [] if is_shown else [run for run in own if run.faulty]
    deciding_run = (faulty or own or runs)[-1]
    return Standing(
        *first.row,
        version=number,
        sha256=first.sha256,
        device=first.device,
        submitted_at=first.submitted_at,
        verdict=deciding_run.verdict,
        score_us=round(statistics.median(scores_us), 3) if scores_us else None,
        rank=row.rank if row and is_shown else None,
        withdrawn=first.version in counting.withdrawn,
        stale=not current,
        late=all(counting.is_late(run.author, run.submitted_at) for run in runs),
        run_ids=[run.id for run in runs],
    )
