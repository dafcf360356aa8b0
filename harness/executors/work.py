"""A job as the executor knows it."""

import threading
from dataclasses import dataclass, field
from typing import Any

from harness.model.job import Options
from harness.model.submission import Submission, VersionKey


@dataclass(eq=False)
class BuildAhead:
    """A build in the background, and what the entry's run can learn from it."""

    host: str  # the name of the machine whose cache gets it
    ended: threading.Event = field(default_factory=threading.Event)
    import_has_failed: bool = False
    ended_at: float = 0.0  # by the monotonic clock
    duration_s: float = 0.0


@dataclass(eq=False)
class Work:
    """A job that has been taken from the queue."""

    job_id: int
    submission: Submission
    options: Options
    tool: tuple[str, tuple[Any, ...]] | None = None  # a judge's method and its arguments, in place of judging
    subject: str = ""  # what reports of progress call it, once it has been handed out
    is_to_build: bool = False
    build: BuildAhead | None = None
    needs_quiet: bool = False
    needs_whole_device: bool = False  # so no second judge may hold memory there
    judged: object = None  # see NeedsQuietHost
    host: str = ""  # where it was last handed out
    has_quiet: bool = False  # it is being judged, and no build may start beside it

    @property
    def is_built(self) -> bool:
        return not self.is_to_build or bool(self.build and self.build.ended.is_set())


def version_of(submission: Submission) -> VersionKey:
    return *submission.row, submission.sha256
