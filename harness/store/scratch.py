"""A store for runs that no one has asked to keep. It drops its oldest, and so never fills a disk."""

import shutil
from pathlib import Path

from harness.model.run import Attachments
from harness.store.store import Store

KEPT_BYTES = 256 << 20
# A record, its row in the index, its samples, and the unused ends of its files' blocks.
_BYTES_A_RUN = 16 << 10


class ScratchStores:
    """The store that is being filled, and the one before it, inside one folder."""

    def __init__(self, folder: Path) -> None:
        self.stores: list[Store] = []
        self._folder = folder
        self._generation = 0
        self._nbytes = 0

    def count(self, attachments: Attachments) -> None:
        """Note a run that was added."""
        self._nbytes += _BYTES_A_RUN + len(attachments.source) + len(attachments.log)

    def current(self) -> Store:
        """The store to add to, which is a new one if the last is full."""
        if self._nbytes > KEPT_BYTES or not self.stores:
            self._generation += 1
            self._nbytes = 0
            self.stores.insert(0, Store(self._folder, self._folder / f"results-{self._generation}"))
            self.stores[0].create()
            for dropped in self.stores[2:]:
                shutil.rmtree(dropped.results)
            del self.stores[2:]
        return self.stores[0]
