"""Building the next entries in the background, on the hosts that will judge them, while the judges go on.

A build that fails leaves its error in that host's cache, for the entry's own run to report.
"""

import functools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness.common.errors import MachineError, UsageError
from harness.executors.build_host import BuildHost, OpenHost
from harness.executors.work import BuildAhead, Work
from harness.launch.compile_only import BuildTarget
from harness.model.task import Task

_TIDYING_S = 2


class Builder:
    """Spreads builds over the hosts, which are known by name. Off a cluster there is at most one."""

    def __init__(self, open_host: OpenHost) -> None:
        self._open_host = open_host
        self._hosts: dict[str, BuildHost] = {}
        self._offered: set[str] = set()
        self._target: BuildTarget | None = None
        self._precompiled: set[str] = set()
        self._running: set[BuildAhead] = set()
        self.judges: Counter[str] = Counter()  # by host; the executor keeps it up to date

    @property
    def at_once(self) -> int:
        return max(1, sum(self._hosts[name].at_once for name in self._useful_hosts))

    @property
    def leaves_cores(self) -> bool:
        """Whether the judges have cores that no build may use. If not, none judges while a build runs."""
        return bool(self._hosts) and all(host.leaves_cores for host in self._hosts.values())

    @property
    def running(self) -> int:
        return len(self._running)

    def add_hosts(self, gpu_judges: Mapping[str, int]) -> None:
        """Get ready to build on those of these hosts that are new. Each has this many judges of GPUs."""
        new = {name: count for name, count in gpu_judges.items() if name not in self._offered}
        with ThreadPoolExecutor() as pool:
            opened = zip(new, pool.map(self._open_host, new, new.values()), strict=True)
            self._hosts |= {name: host for name, host in opened if host}
        self._offered |= new.keys()

    def learn_target(self, find_target: Callable[[], BuildTarget]) -> None:
        """Learn what to build for, if that is not known yet."""
        if self._target is None:
            self._target = find_target()

    def builds_on(self, host: str) -> bool:
        return host in self._hosts

    def start(self, work: Work, unused: Iterable[BuildAhead], wake: Callable[[], None]) -> BuildAhead:
        """Start a build, on a host with room and with few builds that are still `unused` by a judge.

        When it ends, however it went, `wake` is called.
        """
        running = Counter(build.host for build in self._running.copy())
        backlog = Counter(build.host for build in unused)

        def load(name: str) -> tuple[bool, float]:
            is_full = running[name] >= self._hosts[name].at_once
            return is_full, backlog[name] / max(1, self.judges[name])

        build = BuildAhead(min(self._useful_hosts, key=load))

        def compile_entry(target: BuildTarget) -> None:
            build.import_has_failed = self._hosts[build.host].build(work.submission, work.options, target)

        self._in_background(compile_entry, build, wake)
        return build

    def precompile(self, task: Task, wake: Callable[[], None]) -> None:
        """Start on the headers that most builds share, wherever that has not been done."""
        for name in self._hosts.keys() - self._precompiled:
            self._precompiled.add(name)
            self._in_background(functools.partial(self._hosts[name].precompile, task), BuildAhead(name), wake)

    def close(self) -> None:
        """End the builds, and give them a moment to tidy their folders."""
        for host in self._hosts.values():
            host.close()
        deadline = time.monotonic() + _TIDYING_S
        for build in self._running.copy():
            build.ended.wait(max(0, deadline - time.monotonic()))

    @property
    def _useful_hosts(self) -> list[str]:
        """The hosts that have a judge. While none has, one may be starting on any."""
        return [name for name in self._hosts if self.judges[name]] or [*self._hosts]

    def _in_background(
        self, job: Callable[[BuildTarget], None], build: BuildAhead, wake: Callable[[], None]
    ) -> None:
        target = self._target
        assert target is not None

        def run() -> None:
            started_at = time.monotonic()
            try:
                with suppress(OSError, MachineError, UsageError):  # a run will meet these, and report them
                    job(target)
            finally:
                build.ended_at = time.monotonic()
                build.duration_s = build.ended_at - started_at
                self._running.remove(build)
                build.ended.set()
                wake()

        self._running.add(build)
        threading.Thread(target=run, daemon=True).start()
