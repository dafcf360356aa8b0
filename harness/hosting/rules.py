"""What the organiser has decided, and when someone may submit."""

import dataclasses
import json
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from harness.common import clock
from harness.hosting.database import Database
from harness.hosting.people import Person
from harness.hosting.refusal import Refusal
from harness.model.task import Task

_TIMES = ("opens", "deadline", "freeze")


@dataclass(frozen=True)
class Rules:
    """The organiser's settings. Limits are for a person, or for a team together."""

    title: str = "kernelrank"
    opens: datetime | None = None
    deadline: datetime | None = None  # in place of each task's own
    freeze: datetime | None = None  # the public boards leave out what is submitted after this
    most_waiting: int = 20
    most_an_hour: int = 120
    sources_public: bool = False

    @classmethod
    def read(cls, database: Database) -> "Rules":
        fields = json.loads(database.setting("rules") or "{}")
        return cls(**fields | {key: clock.read(fields[key]) for key in _TIMES if fields.get(key)})

    def write(self, database: Database) -> None:
        if self.opens and self.deadline and self.deadline <= self.opens:
            raise Refusal("the deadline must be after the opening")
        database.set("rules", json.dumps(dataclasses.asdict(self), default=datetime.isoformat))

    def deadline_of(self, task: Task, person: Person | None = None) -> datetime | None:
        """An extension never brings a deadline forward."""
        usual = self.deadline or task.deadline
        return max(usual, person.extension) if usual and person and person.extension else usual

    def is_frozen(self, now: datetime) -> bool:
        return self.freeze is not None and now >= self.freeze

    def is_open_to(self, person: Person | None, now: datetime) -> bool:
        return self.opens is None or now >= self.opens or bool(person and person.is_organiser)

    def require_open(self, person: Person | None, now: datetime) -> None:
        if self.opens and not self.is_open_to(person, now):
            raise Refusal(f"the competition opens at {clock.label(self.opens)}", HTTPStatus.FORBIDDEN)

    def require_may_submit(self, person: Person, task: Task, now: datetime) -> None:
        for what, reason in (("banned", person.banned), ("disqualified", person.disqualified)):
            if reason:
                raise Refusal(f"you are {what}, so this entry was not taken: {reason}", HTTPStatus.FORBIDDEN)
        if (deadline := self.deadline_of(task, person)) and now > deadline and not person.is_organiser:
            raise Refusal(f"the deadline of {task.name} was {clock.label(deadline)}")
