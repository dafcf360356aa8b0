"""Building a server's next entries while they wait. They stay in the queue, and so keep their turns."""

from collections.abc import Callable, Collection, Sequence

from harness.executors.builds_ahead import Builder
from harness.executors.work import BuildAhead, Work, version_of
from harness.model.submission import EntryKey, VersionKey

# Gives up to this many of the jobs that wait, in their order, without taking them.
Peek = Callable[[int], Sequence[Work]]
_TURNS_AHEAD = 2


class Upcoming:
    """The builds of jobs that have not been taken."""

    def __init__(self, peek: Peek, builder: Builder) -> None:
        self._peek = peek
        self._builder = builder
        self._builds: dict[VersionKey, BuildAhead] = {}

    def unbuilt(self, taken: Collection[Work]) -> list[Work]:
        """The next jobs whose builds could start. An entry has one folder, so only its first job's can."""
        waiting = self._peek(self._builder.at_once * _TURNS_AHEAD)
        versions = {version_of(work.submission) for work in waiting}
        self._builds = {
            version: build
            for version, build in self._builds.items()
            if version in versions or not build.ended.is_set()
        }
        in_use: set[EntryKey] = {work.submission.row for work in taken}
        in_use |= {version[:3] for version in self._builds}
        found = []
        for work in waiting:
            if work.submission.may_build and not work.tool and work.submission.row not in in_use:
                found.append(work)
            in_use.add(work.submission.row)
        return found

    def has_at_least(self, count: int) -> bool:
        """Whether this many jobs are waiting."""
        return len(self._peek(count)) >= count

    def start(self, taken: Collection[Work], wake: Callable[[], None]) -> None:
        """Start as many builds as may run."""
        free = self._builder.at_once - self._builder.running
        for work in self.unbuilt(taken)[:free] if free > 0 else ():
            self._builder.precompile(work.submission.task, wake)
            build = self._builder.start(work, self._builds.values(), wake)
            self._builds[version_of(work.submission)] = build

    def hand_over(self, work: Work) -> None:
        """Have a job that was just taken wait for its build, if that was started."""
        work.build = self._builds.pop(version_of(work.submission), None)
        work.is_to_build = work.build is not None
