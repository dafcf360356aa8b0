"""The rules of a competition. Every board, wherever it is shown, is ranked by these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.task_rules import TaskRules

_USUAL = TaskRules()


@dataclass(frozen=True)
class Rules:
    """What an organiser has decided. The defaults hold for results that no server has used."""

    # Whether each author's best version counts, once. Otherwise each entry's latest version does.
    best_version: bool = False
    title: str = "kernelrank"
    opens: datetime | None = None
    deadline: datetime | None = None  # in place of each task file's own
    freeze: datetime | None = None  # the public boards leave out what is submitted after this
    extensions: Mapping[str, datetime] = field(default_factory=dict)  # a later deadline, by author
    disqualified: Mapping[str, str] = field(default_factory=dict)  # the reason, by author
    organisers: Sequence[str] = ()
    most_waiting: int = 20  # uploads of one author
    most_an_hour: int = 120
    sources_public: bool = False
    # What competitors may use: torch's profiler, or also NVIDIA's tools, which run without seccomp.
    profiling: Literal["none", "traces", "all"] = "none"
    tasks: Mapping[str, TaskRules] = field(default_factory=dict)

    def of_task(self, task: str) -> TaskRules:
        return self.tasks.get(task, _USUAL)

    def opening_of(self, task: str) -> datetime | None:
        return max(filter(None, [self.opens, self.of_task(task).opens]), default=None)

    def deadline_of(self, task: str, files_own: datetime | None, author: str = "") -> datetime | None:
        """An author's deadline for a task. An extension never brings a deadline forward."""
        own = self.of_task(task)
        usual = own.deadline or self.deadline or files_own
        if usual is None:
            return None
        return max(usual, self.extensions.get(author, usual), own.extensions.get(author, usual))

    def closing_of(self, task: str, files_own: datetime | None, author: str = "") -> datetime | None:
        """The end of an author's late period, or their deadline if the task has no such period."""
        deadline = self.deadline_of(task, files_own, author)
        return deadline and deadline + timedelta(hours=self.of_task(task).late_hours)

    def is_late(self, task: str, files_own: datetime | None, author: str, submitted_at: str) -> bool:
        deadline = self.deadline_of(task, files_own, author)
        return deadline is not None and not self.is_house(author) and clock.read(submitted_at) > deadline

    def extensions_of(self, author: str) -> dict[str, datetime]:
        """An author's extensions, by task. One for every task has an empty name."""
        by_task = {"": self.extensions} | {task: own.extensions for task, own in self.tasks.items()}
        return {task: extensions[author] for task, extensions in by_task.items() if author in extensions}

    def without_extensions(self, author: str) -> "Rules":
        def others(extensions: Mapping[str, datetime]) -> dict[str, datetime]:
            return {other: until for other, until in extensions.items() if other != author}

        tasks = {task: replace(own, extensions=others(own.extensions)) for task, own in self.tasks.items()}
        return replace(self, extensions=others(self.extensions), tasks=tasks)

    def least_share(self, task: str, author: str, device_kind: str) -> float:
        """The share of GPU time that must be in an author's own kernels."""
        is_required = kind_named(device_kind).is_gpu and not self.is_house(author)
        return self.of_task(task).min_own_share if is_required else 0.0

    def freeze_at(self, now: datetime) -> datetime | None:
        """The time of the freeze, if the boards are frozen now."""
        is_frozen = self.freeze is not None and now >= self.freeze
        return self.freeze if is_frozen else None

    def is_open(self, now: datetime, task: str = "") -> bool:
        """Whether the competition has opened, and this task too if one is named."""
        opens = self.opening_of(task)
        return opens is None or now >= opens

    def is_house(self, author: str) -> bool:
        """Whether an author's entries are only times to beat, as those with no author are on a server."""
        return self.best_version and not author

    def takes_no_rank(self, author: str) -> bool:
        return author in self.disqualified or author in self.organisers
