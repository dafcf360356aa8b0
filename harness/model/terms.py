"""What a run of a task must meet to be ranked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from harness import clock


@dataclass(frozen=True)
class Terms:
    """A task's fingerprints and deadline: all that ranking needs to know of it."""

    fingerprints: Mapping[str, str]  # by kind of device
    deadline: datetime | None = None
    work_fingerprint: str = ""  # of the function that gives the physical floor, if the task has one
    wider_dtype: bool = False  # whether a wider float than expected is accepted

    def is_late(self, submitted_at: str) -> bool:
        return self.deadline is not None and clock.read(submitted_at) > self.deadline

    def to_json(self) -> dict[str, Any]:
        return {"fingerprints": self.fingerprints, "deadline": self.deadline and self.deadline.isoformat()}

    @classmethod
    def from_json(cls, fields: Any) -> "Terms":
        return cls(
            dict(fields["fingerprints"]), clock.read(fields["deadline"]) if fields["deadline"] else None
        )


TermsByTask = Mapping[str, Terms]
