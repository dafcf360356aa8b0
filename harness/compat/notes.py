"""What a worker did so that its entry could run here, and what it could not do."""

from collections.abc import Mapping
from typing import Any

from harness.model.emulation import VERSIONS

# Together these keep the notes well under the size limit of one message.
_MAX_REWRITES = 40
_MAX_TEXT_LENGTH = 300


class Notes:
    """A run's record of what was emulated or rewritten, and of any feature that this machine lacks."""

    def __init__(self) -> None:
        self.emulated: set[str] = set()
        self.rewrites: list[str] = []
        # Something that the entry asked for and this machine lacks. The entry may well manage without, so
        # this decides nothing by itself: it explains a failure that follows.
        self.obstacle = ""

    def rewrote(self, mark: str, what: str) -> None:
        """Record a rewrite. `mark` is the kind of emulation, and `what` describes it for the user."""
        self.emulated.add(mark)
        self._add_rewrite(what)

    def refuse(self, reason: str) -> RuntimeError:
        """Record a missing feature, and return an exception to raise in the entry.

        The entry may catch it and fall back on other code.
        """
        self.obstacle = reason[:_MAX_TEXT_LENGTH]
        return RuntimeError(self.obstacle)

    def to_json(self) -> dict[str, Any]:
        obstacle = self.obstacle[:_MAX_TEXT_LENGTH]
        return {"emulated": sorted(self.emulated), "rewrites": [*self.rewrites], "obstacle": obstacle}

    def take(self, message: Mapping[str, Any]) -> None:
        """Merge in the notes from a worker's message, ignoring anything malformed."""
        emulated, rewrites, obstacle = (message.get(key) for key in ("emulated", "rewrites", "obstacle"))
        if isinstance(emulated, list):
            self.emulated.update(name for name in VERSIONS if name in emulated)
        for rewrite in rewrites if isinstance(rewrites, list) else ():
            self._add_rewrite(str(rewrite))
        if isinstance(obstacle, str) and obstacle:
            self.obstacle = obstacle[:_MAX_TEXT_LENGTH]

    def _add_rewrite(self, rewrite: str) -> None:
        if rewrite[:_MAX_TEXT_LENGTH] not in self.rewrites and len(self.rewrites) < _MAX_REWRITES:
            self.rewrites.append(rewrite[:_MAX_TEXT_LENGTH])
