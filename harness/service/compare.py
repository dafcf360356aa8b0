"""Timing two submissions side by side."""

import dataclasses
from collections.abc import Sequence

from harness.common import clock
from harness.common.errors import MachineError, UsageError
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.comparison import has_enough_rounds
from harness.service.backend import STORED, Backend
from harness.service.libraries import libraries_of
from harness.service.service import Service


def require_comparable(service: Service, pair: Sequence[Submission], names: Sequence[str]) -> None:
    """Refuse a stored version that was judged with other copies of the packages that it imports.

    Only its own files are stored, so it would now run with today's packages, as the other side does.
    """
    for submission, name in zip(pair, names, strict=True):
        if submission.task_from != STORED:
            continue
        runs = [
            run for run in service.store.index.summaries(submission.row) if run.sha256 == submission.sha256
        ]
        own = [run for run in runs if run.submitted_us == clock.to_us(clock.read(submission.submitted_at))]
        # An older record does not say which packages it had, which matters only if nothing else differs.
        is_known = own[0].libraries or pair[0].sha256 == pair[1].sha256
        today = libraries_of(submission)
        if is_known and any(run.libraries != today for run in (runs[0], own[0])):
            raise UsageError(
                f"cannot compare these: a package that {name} imports has changed since it was judged, "
                "and only an entry's own files are stored. "
                "Keep that package beside the entry, so that each version has its copy"
            )


def compare(
    service: Backend, pair: Sequence[Submission], options: Options, rounds: int | None
) -> tuple[list[Run], list[Run]]:
    """Judge A, B, B, A and so on, so that drift falls on both alike. It ends at the first run that fails."""
    runs: tuple[list[Run], list[Run]] = ([], [])
    while not (len(runs[0]) == rounds if rounds else has_enough_rounds(*runs)):
        for side in (1, 0) if len(runs[0]) % 2 else (0, 1):
            [recorded] = service.judge([pair[side]], options)
            runs[side].append(recorded.run)
            if recorded.run.verdict is not Verdict.PASSED:
                return runs
            if recorded.run.has_disturbed_time:
                raise MachineError(
                    f"nothing was compared, since every try was disturbed: {recorded.run.disturbed}"
                )
        options = dataclasses.replace(options, skip_tests=True)
    return runs
