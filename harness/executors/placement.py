"""Which of the ready jobs a host takes. A build is of use only on the host that made it."""

import time
from collections.abc import Sequence

from harness.executors.builds_ahead import Builder
from harness.executors.work import Work


class Placement:
    """Leaves work to the host that built it, until that has cost as much time as another build would."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._took_own_at: dict[str, float] = {}  # by host, and by the monotonic clock

    def choose(self, ready: Sequence[Work], host: str) -> Work | None:
        """The first work that is this host's own, or else the first that it may take over."""
        for work in ready:
            if self._is_own(work, host):
                self._took_own_at[host] = time.monotonic()
                return work
        return next((work for work in ready if self._is_overdue(work, host)), None)

    def _is_own(self, work: Work, host: str) -> bool:
        if work.build is None or work.build.host == host:
            return True
        is_orphaned = not self._builder.judges[work.build.host]
        return is_orphaned or not self._builder.builds_on(host)

    def _is_overdue(self, work: Work, host: str) -> bool:
        """Whether, for as long as the build took, its host has been stuck or this one has had nothing."""
        build = work.build
        assert build is not None
        stalled_at = min(self._took_own_at.get(name, 0) for name in (build.host, host))
        return time.monotonic() - max(stalled_at, build.ended_at) > build.duration_s
