"""A competition: the tasks that entries are judged on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UsageError
from harness.model.task import Task
from harness.model.terms import TermsByTask
from harness.text import some

# Ends the name of a GPU MODE problem that is called like one of the folder's own tasks. Under one name,
# each would make the other's runs stale.
SUFFIX = ".gpumode"


class Refused(UsageError):
    """A problem that is in the competition, and cannot be judged."""


@dataclass(frozen=True)
class Competition:
    """The tasks that a command works with."""

    root: Path
    tasks: Mapping[str, Task]
    terms: TermsByTask  # also of other tasks whose runs are in the same results
    refused: Mapping[str, str] = field(default_factory=dict)  # why, by name
    external: bool = False  # its tasks came from --task PATH or --competition, and not from `root`

    @property
    def default_task(self) -> Task:
        return max(self.tasks.values(), key=lambda task: task.default)

    @property
    def external_terms(self) -> TermsByTask:
        """The terms that the store must keep, since a later command may not be given these tasks."""
        return {name: self.terms[name] for name in self.tasks if self.external}

    @property
    def names(self) -> list[str]:
        """Every name by which a folder or a `#!POPCORN` line may mean a task."""
        return [
            *dict.fromkeys([*self.tasks, *(name.removesuffix(SUFFIX) for name in self.tasks), *self.refused])
        ]

    def task(self, name: str) -> Task:
        if found := self.tasks.get(name) or self.tasks.get(name + SUFFIX):
            return found
        if name in self.refused:
            raise Refused(self.refused[name])
        others = "A GPU MODE problem is given by its folder, or with --competition"
        raise UsageError(f"there is no task {name!r}; the tasks are {some([*self.tasks], 12)}. {others}")
