"""Planning a batch: which entries are built side by side, and before which runs."""

import itertools
import os
from collections.abc import Iterator, Sequence

import psutil

from harness.model.job import Job

# A build with torch's headers keeps two or three compilers busy, and each takes up to 2 GB.
_CORES_A_BUILD = 2
_BYTES_A_BUILD = 6e9
# More than one turn each, so that a slow build leaves fewer cores idle; few, so that results keep coming.
_TURNS = 2


def _builds_that_fit() -> int:
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().available
    return max(1, min(cores // _CORES_A_BUILD, int(memory / _BYTES_A_BUILD)))


def stages(jobs: Sequence[Job], at_once: int | None) -> Iterator[tuple[list[Job], int, Sequence[Job]]]:
    """Cut a batch into stages: the jobs to build first, how many to build at once, and the jobs to judge."""
    at_once = at_once or _builds_that_fit()
    firsts = {
        (job.task, job.details["author"], job.details["name"], job.sha256): at
        for at, job in reversed([*enumerate(jobs)])
        if at_once > 1 and job.may_build
    }
    builders, size = sorted(firsts.values()), at_once * _TURNS
    # One alone would be built no sooner than in its own run.
    groups = [group for at in range(0, len(builders), size) if len(group := builders[at : at + size]) > 1]
    starts = [0, *(group[0] for group in groups), len(jobs)]
    for group, (start, end) in zip([[], *groups], itertools.pairwise(starts), strict=True):
        yield [jobs[at] for at in group], at_once, jobs[start:end]
