"""Building a batch's entries side by side, a group at a time.

All of a group's builds have ended before the first of its entries is judged, and none of them sees a GPU.
So nothing of one entry runs while another is timed. A build that fails here is simply tried again there.
"""

import itertools
import os
from collections.abc import Iterable, Sequence
from multiprocessing.pool import ThreadPool

import psutil

from harness.judge.launcher import Launcher
from harness.judge.locks import Progress
from harness.judge.options import Options
from harness.judge.rehearsal import Destination, rehearse
from harness.submission.submission import Submission

# A build with torch's headers keeps two or three compilers busy, and each takes up to 2 GB.
_CORES_A_BUILD = 2
_BYTES_A_BUILD = 6e9
# More than one turn each, so that a slow build leaves fewer cores idle; few, so that results keep coming.
_TURNS = 2


def default_jobs() -> int:
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().available
    return max(1, min(cores // _CORES_A_BUILD, int(memory / _BYTES_A_BUILD)))


def next_group(waiting: Iterable[Submission], jobs: int) -> list[Submission]:
    """The first few that may build. None if that would be one at a time all the same."""
    group = list(itertools.islice((s for s in waiting if s.may_build), jobs * _TURNS))
    return group if min(jobs, len(group)) > 1 else []


def prebuild(
    launcher: Launcher,
    group: Sequence[Submission],
    options: Options,
    destination: Destination,
    jobs: int,
    progress: Progress,
) -> None:
    def build(submission: Submission) -> None:
        rehearse(launcher, submission, options, destination, lambda step: None)

    # Its threads are daemons, so Ctrl-C does not wait for them; the keepers end the workers.
    with ThreadPool(jobs) as pool:
        for done, _ in enumerate(itertools.chain([None], pool.imap_unordered(build, group))):
            progress(f"{done} of {len(group)} done")
