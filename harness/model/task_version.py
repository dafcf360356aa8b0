"""What ranking knows of a task, without its code."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from harness.common import clock


@dataclass(frozen=True)
class TaskVersion:
    """A task's fingerprints and deadline: all that ranking needs to know of it."""

    fingerprints: Mapping[str, str]  # by kind of device
    deadline: datetime | None = None
    work_fingerprint: str = ""  # of the function that gives the physical floor, if the task has one
    wider_dtype: bool = False  # whether a wider float than expected is accepted
    origin: str = ""  # the name of the folder that holds an external problem's own

    def is_late(self, submitted_at: str) -> bool:
        return self.deadline is not None and clock.read(submitted_at) > self.deadline

    def to_json(self) -> dict[str, Any]:
        deadline = self.deadline and self.deadline.isoformat()
        return {"fingerprints": self.fingerprints, "deadline": deadline, "origin": self.origin}

    @classmethod
    def from_json(cls, fields: Any) -> "TaskVersion":
        deadline = clock.read(fields["deadline"]) if fields["deadline"] else None
        return cls(dict(fields["fingerprints"]), deadline, origin=str(fields.get("origin", "")))


TaskVersions = Mapping[str, TaskVersion]
