"""The rules of a competition. Every board, wherever it is shown, is ranked by these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from harness.common import clock


@dataclass(frozen=True)
class Rules:
    """What an organiser has decided. The defaults hold for results that no server has used."""

    # Whether each author's best version counts, once. Otherwise each entry's latest version does.
    best_version: bool = False
    title: str = "kernelrank"
    opens: datetime | None = None
    deadline: datetime | None = None  # in place of each task's own
    freeze: datetime | None = None  # the public boards leave out what is submitted after this
    extensions: Mapping[str, datetime] = field(default_factory=dict)  # a later deadline, by author
    disqualified: Mapping[str, str] = field(default_factory=dict)  # the reason, by author
    organisers: Sequence[str] = ()
    most_waiting: int = 20  # uploads of one author
    most_an_hour: int = 120
    sources_public: bool = False
    # What competitors may use: torch's profiler, or also NVIDIA's tools, which run without seccomp.
    profiling: Literal["none", "traces", "all"] = "none"

    def deadline_of(self, tasks_own: datetime | None, author: str = "") -> datetime | None:
        """An author's deadline for a task. An extension never brings a deadline forward."""
        usual = self.deadline or tasks_own
        if usual is None:
            return None
        return max(usual, self.extensions.get(author, usual))

    def is_late(self, tasks_own: datetime | None, author: str, submitted_at: str) -> bool:
        deadline = self.deadline_of(tasks_own, author)
        return deadline is not None and not self.is_house(author) and clock.read(submitted_at) > deadline

    def freeze_at(self, now: datetime) -> datetime | None:
        """The time of the freeze, if the boards are frozen now."""
        is_frozen = self.freeze is not None and now >= self.freeze
        return self.freeze if is_frozen else None

    def is_open(self, now: datetime) -> bool:
        return self.opens is None or now >= self.opens

    def is_house(self, author: str) -> bool:
        """Whether an author's entries are only times to beat, as those with no author are on a server."""
        return self.best_version and not author

    def takes_no_rank(self, author: str) -> bool:
        return author in self.disqualified or author in self.organisers
