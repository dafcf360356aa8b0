"""The strong check's settings at one shape."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from harness.checking.draws import DrawRules, Values


@dataclass(frozen=True)
class StrongCheck:
    """A bound on an entry's error that is scaled to the output, and the other values to check it on."""

    share: float  # of an output's size, that any entry may be off by
    other_values: tuple[Values, ...] = ()  # one call is made on each
    rules: DrawRules = field(default_factory=DrawRules)
    # The values of the timed calls. They are the task's own, unless a lazy entry would pass on those.
    timed_values: Values = Values.OWN

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: Any) -> "StrongCheck":
        rules = DrawRules(**fields["rules"] | {"kept": tuple(fields["rules"]["kept"])})
        other_values = tuple(map(Values, fields["other_values"]))
        return cls(fields["share"], other_values, rules, Values(fields["timed_values"]))
