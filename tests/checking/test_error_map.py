import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.checking.compare import compare
from harness.checking.error_map import map_errors
from harness.model.task import Tolerance
from tests.support import assert_verdict, entry


def marked(grid):
    return {(i, j) for i, row in enumerate(grid.wrong) for j, count in enumerate(row) if count}


@given(st.lists(st.integers(1, 150), max_size=3), st.integers(0, 99))
def test_every_grid_counts_every_error_once_and_fits_a_terminal(shape, seed):
    wrong = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < 0.3
    for grid in map_errors("c", wrong).grids:
        assert sum(map(sum, grid.wrong)) == wrong.sum()
        assert len(grid.wrong) <= 16 and len(grid.wrong[0]) <= 64


def test_a_tile_fills_whole_cells_and_a_batch_has_a_row():
    wrong = torch.zeros(512, 128, 3, dtype=torch.bool)
    wrong[64:128, 32:36, 2] = True
    matrix, batches = map_errors("c", wrong).grids
    assert (matrix.down, matrix.across, matrix.cell_height, matrix.cell_width) == (0, 1, 32, 2)
    assert marked(matrix) == {(2, 16), (2, 17), (3, 16), (3, 17)}
    assert (batches.across, batches.wrong) == (2, [[0, 0, 256]])


def test_a_run_keeps_a_map_of_each_output_that_is_wrong(bench):
    body = "c = ref_kernel(data)\nc[0][0, 0] += 9\nc[1][-1, -1] += 9\nreturn c"
    assert_verdict(bench.run(entry(body), "nvfp4_group_gemm"), "wrong")
    first, second = bench.attachments.error_maps
    assert (first.output, marked(first.grids[0])) == ("the result[0]", {(0, 0)})
    assert second.output == "the result[1]" and second.grids[0].wrong[-1][-1] == 1


@pytest.mark.parametrize("pair", [(1 + 1j, 1 + 2j), (2**60, 2**60 + 1)])
def test_no_part_of_a_number_goes_unchecked(pair):
    got, wanted = (torch.tensor([number]) for number in pair)
    assert compare("it", got, wanted, Tolerance()) and not compare("it", wanted, wanted, Tolerance())
