"""All of a store's runs as columns. A whole record is read only when it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from harness.model.run import EntryKey, Run
from harness.store.summary import COLUMNS, Traits, columns_of

# Rows wait as Python objects, some 600 bytes each, until this many are packed.
_ROWS_A_BATCH = 10_000


class Index:
    def __init__(self, fetch: Callable[[int], Run]) -> None:
        """`fetch` gives the run at an offset."""
        self.fetch = fetch
        self.table: NDArray[Any] = np.empty(0, COLUMNS)
        self.times_us: NDArray[np.float64] = np.empty(0)
        self.traits: list[Traits] = []
        self.entries: list[EntryKey] = []

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Index":
        index = cls(runs.__getitem__)
        index.extend(enumerate(runs))
        return index

    def __len__(self) -> int:
        return len(self.table)

    def extend(self, runs: Iterable[tuple[int, Run]]) -> None:
        """Each with its offset."""
        traits = {key: at for at, key in enumerate(self.traits)}
        entries = {key: at for at, key in enumerate(self.entries)}
        tables, rows, times_us = [self.table], [], list[float]()
        for offset, run in runs:
            kind, entry = (
                traits.setdefault(Traits.of(run), len(traits)),
                entries.setdefault(run.row, len(entries)),
            )
            rows.append(columns_of(run, offset, len(self.times_us) + len(times_us), kind, entry))
            times_us += [benchmark.time_us for benchmark in run.benchmarks]
            if len(rows) == _ROWS_A_BATCH:
                tables.append(np.array(rows, COLUMNS))
                rows = []
        self.table = np.concatenate([*tables, np.array(rows, COLUMNS)])
        self.times_us = np.concatenate([self.times_us, times_us])
        self.traits, self.entries = [*traits], [*entries]

    def where(self, holds: Callable[[Traits], object]) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = np.array([bool(holds(t)) for t in self.traits], bool)[self.table["traits"]]
        return found

    def by_board(self) -> Iterator[tuple[tuple[str, str, str], NDArray[np.bool_]]]:
        """Each task, device and kind of device, with which runs are theirs."""
        numbers: dict[tuple[str, str, str], int] = {}
        of_traits = [numbers.setdefault((t.task, t.device, t.device_kind), len(numbers)) for t in self.traits]
        of_runs = np.array(of_traits, int)[self.table["traits"]]
        return ((board, of_runs == number) for board, number in numbers.items())

    def runs(self, chosen: NDArray[Any] | None = None) -> "Runs":
        """All, or those that a mask or some positions pick."""
        return Runs(self.fetch, self.table["offset"] if chosen is None else self.table["offset"][chosen])

    def of_entry(self, entry: EntryKey) -> "Runs":
        return self.runs(self.table["entry"] == (self.entries.index(entry) if entry in self.entries else -1))

    def ids(self) -> list[str]:
        return [*map(bytes.decode, self.table["id"].tolist())]


@dataclass(frozen=True, eq=False)
class Runs(Sequence[Run]):
    fetch: Callable[[int], Run]
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets)

    @overload
    def __getitem__(self, at: int) -> Run: ...
    @overload
    def __getitem__(self, at: slice) -> "Runs": ...
    def __getitem__(self, at: int | slice) -> "Run | Runs":
        return (
            Runs(self.fetch, self.offsets[at]) if isinstance(at, slice) else self.fetch(int(self.offsets[at]))
        )
