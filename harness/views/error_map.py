"""Where an output is wrong, drawn in the terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from harness.model.error_map import ErrorMap, Grid
from harness.views.terminal import plain

_LEGEND = "· right   ░ a few wrong   ▒ a third   ▓ two thirds   █ all wrong"
_SHADES = "░▒▓█"
_CELLS_A_TICK = 16


def error_map_lines(maps: Sequence[ErrorMap]) -> list[Text]:
    lines = [line for error_map in maps for grid in error_map.grids for line in _draw(error_map, grid)]
    return [*lines, plain(_LEGEND, "dim")] if lines else []


def show_error_maps(console: Console, maps: Sequence[ErrorMap]) -> None:
    for line in error_map_lines(maps):
        console.print(Text("  ") + line, no_wrap=True, overflow="crop")


def _draw(error_map: ErrorMap, grid: Grid) -> Iterator[Text]:
    shape = error_map.shape
    rows = 1 if grid.down is None else shape[grid.down]
    columns = shape[grid.across]
    depth = math.prod(shape) // (rows * columns)
    axes = f"axis {grid.across} across, {grid.cell_width} a cell"
    if grid.down is not None:
        axes = f"axis {grid.down} down, {grid.cell_height} a cell; {axes}"
    yield plain(f"{error_map.output} {shape}: {axes}", "dim")
    margin = len(str(rows))
    tick = _CELLS_A_TICK * grid.cell_width
    ruler = "".join(str(start).ljust(_CELLS_A_TICK) for start in range(0, columns, tick))
    yield plain(f"{'':{margin}} {ruler.rstrip()}", "dim")
    for top, counts in zip(range(0, rows, grid.cell_height), grid.wrong, strict=False):
        label = "" if grid.down is None else str(top)
        line = plain(f"{label:>{margin}} ", "dim")
        height = min(grid.cell_height, rows - top)
        for left, count in zip(range(0, columns, grid.cell_width), counts, strict=False):
            if count:
                width = min(grid.cell_width, columns - left)
                share = count / (height * width * depth)
                line.append(_SHADES[min(3, int(3 * share))], "not dim red")
            else:
                line.append("·", "")
        yield line
