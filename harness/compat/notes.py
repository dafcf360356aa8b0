"""What a worker did so that its entry could run here, and what it could not do."""

from collections.abc import Mapping
from typing import Any

from harness.model.emulation import VERSIONS
from harness.model.obstacle import Obstacle

# Together these keep the notes well under the size limit of one message.
_MAX_ITEMS = 40
_MAX_TEXT_LENGTH = 300


class Notes:
    """A run's record of what was emulated or rewritten, and of any feature that this machine lacks."""

    def __init__(self) -> None:
        self.emulated: set[str] = set()
        self.rewrites: list[str] = []
        self.diagnoses: list[str] = []  # what its kernels did that the emulated tensor cores warn of
        self.tuned: list[str] = []  # what its autotuners chose
        # Something that the entry asked for and this machine lacks. The entry may well manage without, so
        # this decides nothing by itself: it explains a failure that follows.
        self.obstacle: Obstacle | None = None

    def rewrote(self, mark: str, what: str) -> None:
        """Record a rewrite. `mark` is the kind of emulation, and `what` describes it for the user."""
        self.emulated.add(mark)
        _add(self.rewrites, what)

    def diagnose(self, what: str) -> None:
        _add(self.diagnoses, what)

    def chose(self, what: str) -> None:
        _add(self.tuned, what)

    def refuse(self, obstacle: Obstacle | str) -> RuntimeError:
        """Record a missing feature, and return an exception to raise in the entry.

        The entry may catch it and fall back on other code.
        """
        self.obstacle = Obstacle(obstacle) if isinstance(obstacle, str) else obstacle
        return RuntimeError(self.obstacle.text)

    def to_json(self) -> dict[str, Any]:
        return {
            "emulated": sorted(self.emulated),
            "rewrites": [*self.rewrites],
            "diagnoses": [*self.diagnoses],
            "tuned": [*self.tuned],
            "obstacle": self.obstacle and self.obstacle.to_json(),
        }

    def take(self, message: Mapping[str, Any]) -> None:
        """Merge in the notes from a worker's message, ignoring anything malformed."""
        emulated = _list_in(message, "emulated")
        self.emulated.update(name for name in VERSIONS if name in emulated)
        for rewrite in _list_in(message, "rewrites"):
            _add(self.rewrites, str(rewrite))
        for diagnosis in _list_in(message, "diagnoses"):
            _add(self.diagnoses, str(diagnosis))
        for choice in _list_in(message, "tuned"):
            _add(self.tuned, str(choice))
        self.obstacle = Obstacle.from_json(message.get("obstacle")) or self.obstacle


def _list_in(message: Mapping[str, Any], key: str) -> list[Any]:
    value = message.get(key)
    return value if isinstance(value, list) else []


def _add(items: list[str], item: str) -> None:
    item = item[:_MAX_TEXT_LENGTH]
    if item not in items and len(items) < _MAX_ITEMS:
        items.append(item)
