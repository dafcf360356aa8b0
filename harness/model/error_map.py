"""Where the wrong elements of an output lie, as it is kept beside a record."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """Counts of wrong elements in cells over two axes of an output, summed over its other axes."""

    down: int | None  # the axis that runs down the grid; None for a single row of cells
    across: int  # the axis that runs across it
    cell_height: int
    cell_width: int
    wrong: list[list[int]]


@dataclass(frozen=True)
class ErrorMap:
    """A map of the wrong elements of one output, as one or more grids."""

    output: str
    shape: list[int]
    grids: list[Grid]
