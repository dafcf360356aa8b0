"""Building a batch's entries side by side, a group at a time.

All of a group's builds have ended before the first of its entries is judged, and none of them sees a GPU.
So nothing of one entry runs while another is timed. A build that fails here is simply tried again there.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool

import psutil

from harness.launch.compile_only import BuildTarget, compile_only
from harness.launch.launcher import Launcher
from harness.locks import Progress
from harness.model.job import Options
from harness.model.submission import Submission

# A build with torch's headers keeps two or three compilers busy, and each takes up to 2 GB.
_CORES_A_BUILD = 2
_BYTES_A_BUILD = 6e9
# More than one turn each, so that a slow build leaves fewer cores idle; few, so that results keep coming.
_TURNS = 2


def default_jobs() -> int:
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().available
    return max(1, min(cores // _CORES_A_BUILD, int(memory / _BYTES_A_BUILD)))


def stages(
    submissions: Sequence[Submission], jobs: int | None
) -> Iterator[tuple[list[Submission], int, list[Submission]]]:
    """A batch in stretches. With each come the group to build before it, and how many to build at once."""
    jobs = jobs or default_jobs()
    firsts = {
        (s.row, s.source): at for at, s in reversed([*enumerate(submissions)]) if jobs > 1 and s.may_build
    }
    builders, size = sorted(firsts.values()), jobs * _TURNS
    # One alone would be built no sooner than in its own run.
    groups = [group for at in range(0, len(builders), size) if len(group := builders[at : at + size]) > 1]
    starts = [0, *(group[0] for group in groups), len(submissions)]
    for group, (start, end) in zip([[], *groups], itertools.pairwise(starts), strict=True):
        yield [submissions[at] for at in group], jobs, list(submissions[start:end])


def prebuild(
    launcher: Launcher,
    group: Sequence[Submission],
    options: Options,
    destination: BuildTarget,
    jobs: int,
    progress: Progress,
) -> None:
    def build(submission: Submission) -> None:
        compile_only(launcher, submission, options, destination, lambda step: None)

    # Its threads are daemons, so Ctrl-C does not wait for them; the keepers end the workers.
    with ThreadPool(jobs) as pool:
        for done, _ in enumerate(itertools.chain([None], pool.imap_unordered(build, group))):
            progress(f"{done} of {len(group)} done")
