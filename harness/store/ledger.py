"""`runs.jsonl`, and the index that spares each command from reading all of it.

The index can always be made again. It is trusted while the file's size, inode and change time are as it
knew them; otherwise a checksum says whether the file has merely grown.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from harness import files
from harness.errors import MachineError
from harness.model.run import Run
from harness.model.verdict import Verdict
from harness.store.index import Index
from harness.store.summary import Traits

# Raise it with any change to the summary, or to what counts as a sound record.
_LAYOUT = 1
_CHUNK_BYTES = 4 << 20


class Ledger:
    """Call its methods with the store's lock held."""

    def __init__(self, path: Path, trusts_index: bool) -> None:
        self._trusts_index = trusts_index
        self._path = path
        self._kept = path.with_name(".index.npz")
        self._reset()

    def refresh(self, keep: bool) -> None:
        if self._stamp != self._look() and self._trusts_index:
            self._load()
        if self._stamp != self._look():
            self._read_on(appended=False)
            if keep:
                self._save()

    def append(self, line: bytes) -> None:
        self.refresh(keep=False)
        files.append_line(self._path, line)
        self._read_on(appended=True)
        self._save()

    def line_at(self, offset: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.readline()

    def _fetch(self, offset: int) -> Run:
        try:
            return Run.from_json(files.parse_line(self.line_at(offset)))
        except ValueError:
            raise MachineError(
                f"results/{self._path.name} was changed while it was being read; try again"
            ) from None

    def _reset(self) -> None:
        self.index = Index(self._fetch)
        self.problems: list[str] = []
        self._stamp: list[int] = []
        self._bytes = self._lines = self._checksum = 0

    def _look(self) -> list[int]:
        with suppress(FileNotFoundError):
            status = self._path.stat()
            return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
        return []

    def _read_on(self, appended: bool) -> None:
        if not (stamp := self._look()):
            self._reset()
            return
        with self._path.open("rb") as file:
            if not ((appended or self._begins_alike(file)) and self._go_to_next_line(file)):
                self._reset()
                file.seek(0)
            self.index.extend(self._parse(file))
        self._stamp = stamp

    def _begins_alike(self, file: BinaryIO) -> bool:
        checksum = 0
        for start in range(0, self._bytes, _CHUNK_BYTES):
            checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, self._bytes - start)), checksum)
        return checksum == self._checksum

    def _go_to_next_line(self, file: BinaryIO) -> bool:
        """False if a last line that had no end has since gone on."""
        file.seek(max(0, self._bytes - 1))
        if not self._bytes or file.read(1) == b"\n":
            return True
        end = file.read(1)
        self._count(end)
        return end in (b"", b"\n")

    def _count(self, content: bytes) -> None:
        self._bytes, self._checksum = self._bytes + len(content), zlib.crc32(content, self._checksum)

    def _parse(self, file: BinaryIO) -> Iterator[tuple[int, Run]]:
        for line in file:
            offset, self._lines = self._bytes, self._lines + 1
            self._count(line)
            try:
                if line.strip():
                    yield offset, Run.from_json(files.parse_line(line))
            except ValueError as error:
                self.problems.append(files.skipped(self._path, self._lines, error))

    def _save(self) -> None:
        index, extent = self.index, [self._stamp, self._bytes, self._lines, self._checksum]
        rest = json.dumps([_LAYOUT, *extent, self.problems, index.traits, index.entries]).encode()
        # Not synced: the archive has checksums of its own. With no room for it, reading is only slower.
        with suppress(OSError), files.replacing(self._kept, sync=False) as file:
            np.savez(file, table=index.table, times_us=index.times_us, rest=np.frombuffer(rest, np.uint8))

    def _load(self) -> None:
        """Keeps what it knew, if there is no sound index."""
        with (
            suppress(OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile),
            np.load(self._kept) as kept,
        ):
            layout, *state, traits, entries = json.loads(kept["rest"].tobytes())
            if layout == _LAYOUT:
                index = Index(self._fetch)
                index.table, index.times_us = kept["table"], kept["times_us"]
                index.traits, index.entries = [*map(_traits, traits)], [*map(tuple, entries)]
                self._stamp, self._bytes, self._lines, self._checksum, self.problems = state
                self.index = index


def _traits(fields: list[Any]) -> Traits:
    traits = Traits(*map(_frozen, fields))
    return traits._replace(verdict=Verdict(traits.verdict))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
