"""What a worker did so that its entry could run here, and what it could not do."""

from collections.abc import Mapping
from typing import Any

from harness.model.emulation import VERSIONS

# Together these keep the notes far inside one message.
_MOST_REWRITES = 40
_LONGEST_TEXT = 300


class Notes:
    def __init__(self) -> None:
        self.emulated: set[str] = set()
        self.rewrites: list[str] = []
        # Something that the entry asked for and this machine lacks. The entry may well manage without, so
        # this decides nothing by itself: it explains a failure that follows.
        self.obstacle = ""

    def rewrote(self, mark: str, what: str) -> None:
        self.emulated.add(mark)
        self._list(what)

    def refuse(self, reason: str) -> RuntimeError:
        """An exception for the entry, which may catch it and take another way."""
        self.obstacle = reason[:_LONGEST_TEXT]
        return RuntimeError(self.obstacle)

    def to_json(self) -> dict[str, Any]:
        obstacle = self.obstacle[:_LONGEST_TEXT]
        return {"emulated": sorted(self.emulated), "rewrites": [*self.rewrites], "obstacle": obstacle}

    def take(self, message: Mapping[str, Any]) -> None:
        """Add what a worker says, as far as it is well formed."""
        emulated, rewrites, obstacle = (message.get(key) for key in ("emulated", "rewrites", "obstacle"))
        if isinstance(emulated, list):
            self.emulated.update(name for name in VERSIONS if name in emulated)
        for rewrite in rewrites if isinstance(rewrites, list) else ():
            self._list(str(rewrite))
        if isinstance(obstacle, str) and obstacle:
            self.obstacle = obstacle[:_LONGEST_TEXT]

    def _list(self, rewrite: str) -> None:
        if rewrite[:_LONGEST_TEXT] not in self.rewrites and len(self.rewrites) < _MOST_REWRITES:
            self.rewrites.append(rewrite[:_LONGEST_TEXT])
