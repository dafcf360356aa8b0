"""Where the wrong elements of an output lie, as it is kept beside a record."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """Counts of wrong elements in cells over two axes of an output, summed over its other axes."""

    down: int | None  # None for a single row of cells
    across: int
    cell_height: int
    cell_width: int
    wrong: list[list[int]]


@dataclass(frozen=True)
class ErrorMap:
    """Where one output is wrong."""

    output: str
    shape: list[int]
    grids: list[Grid]
