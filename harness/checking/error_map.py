"""From a mask of wrong elements to grids that fit a terminal."""

import torch
from torch import Tensor

from harness.model.error_map import ErrorMap, Grid

_MOST_ROWS = 16
_MOST_COLUMNS = 64


def map_errors(name: str, wrong: Tensor) -> ErrorMap:
    """Count the wrong elements by cell.

    The two longest axes make a grid. Each of the others, such as a batch, gets a row of its own.
    """
    wrong = torch.atleast_1d(wrong)
    longest, *others = sorted(range(wrong.dim()), key=lambda axis: -wrong.shape[axis])
    others = [axis for axis in others if wrong.shape[axis] > 1]
    down = others[0] if others else None
    across = longest
    if down is not None and down > across and wrong.shape[down] > _MOST_ROWS:  # a matrix stays upright
        across = down
        down = longest
    grids = [_grid(wrong, down, across), *(_grid(wrong, None, axis) for axis in others[1:])]
    return ErrorMap(name, list(wrong.shape), grids)


def _grid(wrong: Tensor, down: int | None, across: int) -> Grid:
    plane = wrong.unsqueeze(-1).movedim((wrong.dim() if down is None else down, across), (0, 1))
    height = _cell(len(plane), _MOST_ROWS)
    width = _cell(plane.shape[1], _MOST_COLUMNS)
    # Cell by cell, since torch would first widen the whole of a large mask to 64 bits.
    counts = torch.stack(
        [torch.stack([it.sum() for it in row.split(width, 1)]) for row in plane.split(height)]
    )
    return Grid(down, across, height, width, counts.tolist())


def _cell(length: int, most: int) -> int:
    """A cell's length: a power of two, so that a kernel's tiles begin and end where cells do."""
    return 1 << ((length - 1) // most).bit_length()
