"""Building a batch's entries side by side, a group at a time.

All of a group's builds have ended before the first of its entries is judged, and none of them sees a GPU.
So nothing of one entry runs while another is timed. A build that fails here is simply tried again there.
"""

import itertools
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from harness.launch.compile_only import BuildTarget, compile_only
from harness.launch.launcher import Launcher
from harness.locks import Progress
from harness.model.job import Options
from harness.model.submission import Submission


def prebuild(
    launcher: Launcher,
    group: Sequence[Submission],
    options: Options,
    target: BuildTarget,
    jobs: int,
    progress: Progress,
) -> None:
    """Compile these entries into their caches, `jobs` at a time."""

    def build(submission: Submission) -> None:
        compile_only(launcher, submission, options, target, lambda step: None)

    # Its threads are daemons, so Ctrl-C does not wait for them; the supervisors end the workers.
    with ThreadPool(jobs) as pool:
        for done, _ in enumerate(itertools.chain([None], pool.imap_unordered(build, group))):
            progress(f"{done} of {len(group)} done")
