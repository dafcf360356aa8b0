"""A competition: the tasks that entries are judged on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import some
from harness.model.task import Task
from harness.model.task_version import TaskVersions


class Refused(UsageError):
    """A problem that is in the competition, and cannot be judged."""


@dataclass(frozen=True)
class Competition:
    """The tasks that a command works with."""

    root: Path
    tasks: Mapping[str, Task]
    task_versions: TaskVersions  # also of other tasks whose runs are in the same results
    refused: Mapping[str, str] = field(default_factory=dict)  # why, by name
    external: bool = False  # its tasks came from --task PATH or --competition, and not from `root`
    # The name on the board of each problem whose own name another task has taken, by its own.
    renamed: Mapping[str, str] = field(default_factory=dict)

    def only(self, name: str) -> "Competition":
        """The competition with just this task to judge."""
        task = self.task(name)
        return replace(self, tasks={task.name: task})

    @property
    def default_task(self) -> Task:
        return max(self.tasks.values(), key=lambda task: task.default)

    @property
    def external_task_versions(self) -> TaskVersions:
        """The task versions that the store must keep, since a later command may not be given these tasks."""
        if not self.external:
            return {}
        return {name: self.task_versions[name] for name in self.tasks}

    @property
    def names(self) -> list[str]:
        """Every name by which a folder or a `#!POPCORN` line may mean a task."""
        return [*dict.fromkeys([*self.tasks, *self.renamed, *self.refused])]

    def task(self, name: str) -> Task:
        found = self.tasks.get(self.renamed.get(name, name))
        if found:
            return found
        if name in self.refused:
            raise Refused(self.refused[name])
        others = "A problem from elsewhere is given by its path, or with --competition"
        raise UsageError(f"there is no task {name!r}; the tasks are {some([*self.tasks], 12)}. {others}")
