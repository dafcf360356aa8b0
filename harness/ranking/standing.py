"""How each version of an entry has fared."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harness.model.run import Run, VersionKey
from harness.model.terms import TermsByTask
from harness.model.verdict import Verdict
from harness.ranking.board import Board, board_of
from harness.ranking.counting import is_current, is_faulty, is_rankable
from harness.store.history import Version


@dataclass(frozen=True)
class Standing:
    """Of one version on one model of device."""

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


def standings(
    versions: Sequence[Version],
    boards: Sequence[Board],
    withdrawn: Collection[VersionKey],
    terms: TermsByTask,
) -> list[Standing]:
    def standing(number: int, runs: list[Run]) -> Standing:
        board, first = board_of(boards, runs[0]), runs[0]
        row = board.row_of(first) if board else None
        current = [run for run in runs if is_current(run, terms)]
        own = [run for run in current or runs if not run.custom_shape]
        steady = [run for run in own if not (run.disturbed or (board and run.id in board.disturbed))]
        scores_us = [run.score_us for run in [*filter(is_rankable, steady)] or steady if run.score_us]
        return Standing(
            *first.row,
            version=number,
            sha256=first.sha256,
            device=first.device,
            submitted_at=first.submitted_at,
            verdict=([*filter(is_faulty, own)] or own or runs)[-1].verdict,
            score_us=round(statistics.median(scores_us), 3) if scores_us else None,
            rank=row.rank if row and row.sha256 == first.sha256 else None,
            withdrawn=first.version in withdrawn,
            stale=not current,
            late=first.task in terms and all(terms[first.task].is_late(run.submitted_at) for run in runs),
            run_ids=[run.id for run in runs],
        )

    return [
        standing(version.number, [run for run in version.runs if run.device == device])
        for version in versions
        for device in dict.fromkeys(run.device for run in version.runs)
    ]
