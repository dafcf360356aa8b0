"""Something that an entry needs and this machine lacks."""

from dataclasses import dataclass
from typing import Any

# Keeps an obstacle well under the size limit of a worker's message.
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Obstacle:
    """What is lacking, in words for the entry's author and in flags for the judge."""

    text: str
    is_emulable: bool = False  # whether tensor cores in software would remove it
    was_compiled_out: bool = False  # whether the entry built all the same, without the code that needs it

    def to_json(self) -> list[Any]:
        return [self.text[:_LONGEST_TEXT], self.is_emulable, self.was_compiled_out]

    @staticmethod
    def from_json(value: Any) -> "Obstacle | None":
        """Read an obstacle from a worker's message. Anything malformed is none."""
        match value:
            case [str(text), bool(is_emulable), bool(was_compiled_out)] if text:
                return Obstacle(text[:_LONGEST_TEXT], is_emulable, was_compiled_out)
        return None
