"""flashinfer-bench's problems whose answer is a set of indices."""

import pytest
import torch

from harness.formats.competition import choose
from harness.formats.sol_execbench.top_k import CACHE, compare_top_k, draw_cache
from harness.submission.read import submission_from_text
from tests.formats.definitions import write_flashinfer
from tests.support import Bench, assert_verdict, cpu_only

PAGE, WIDTH = 4, 8


@cpu_only
@pytest.mark.parametrize(
    ("change", "verdict"), [("found.flip(1)", "passed"), ("found - (found >= 150).int()", "wrong")]
)
def test_the_order_of_indices_is_free_and_their_values_are_exact(bench, server, tmp_path, change, verdict):
    reference = "def run(x, by):\n    found = x.repeat(1, 2).cumsum(1).topk(50).indices.int()\n    return "
    outputs = {"indices": {"shape": ["m", "n"], "dtype": "int32"}}
    file = write_flashinfer(
        tmp_path, name="dsa_topk_indexer_x", outputs=outputs, reference=reference + "found"
    )
    competition, name = choose(tmp_path, str(file), None, {})
    submission = submission_from_text(reference + change, competition, name, None, "")
    assert_verdict(Bench(competition, bench.kind, server).run_submission(submission, mode="test"), verdict)


@pytest.fixture
def inputs():
    """One sequence of six tokens, on pages 2 and 0. Their scores are 1, 2, 3, 4, 4 and 9."""
    scales = torch.tensor([[4.0, 9, 99, 99], [99, 99, 99, 99], [1, 2, 3, 4]])
    keys = torch.ones(3, PAGE * WIDTH).to(torch.float8_e4m3fn)
    cache = torch.cat([keys.view(torch.int8), scales.view(torch.int8)], 1).view(3, PAGE, 1, WIDTH + 4)
    return {
        CACHE: cache,
        "q_index_fp8": torch.full((1, 1, WIDTH), 1 / WIDTH).to(torch.float8_e4m3fn),
        "weights": torch.ones(1, 1),
        "seq_lens": torch.tensor([6]),
        "block_table": torch.tensor([[2, 0]]),
    }


@pytest.mark.parametrize(
    ("indices", "phrase"),
    [
        ([-1, 0, 1], ""),
        ([1, 11, -1], ""),
        ([1, 10, -1], "in the scores of its tokens, 1 of 3 elements are wrong, by up to 1"),
        ([1, 1, -1], "the same index twice"),
        ([1, 2, -1], "not in its row's sequence"),
        ([1, 4, -1], "not in its row's sequence"),
        ([1, 2**30, -1], "not in its row's sequence"),
        ([1, -1, -1], "another number of indices"),
    ],
    ids=["another order", "a tie", "a lower score", "twice", "too far", "another page", "wild", "too few"],
)
def test_paged_tokens_are_compared_by_their_scores(inputs, indices, phrase):
    complaint = compare_top_k(torch.tensor([indices]), torch.tensor([[1, 0, -1]]), inputs)
    assert phrase in complaint.text and bool(complaint) == bool(phrase)


def test_a_random_cache_holds_normal_keys():
    torch.manual_seed(0)
    keys, scales = draw_cache([50, 16, 1, 32 + 4], "cpu").flatten(1).tensor_split([16 * 32], 1)
    values = keys.reshape(-1, 32).view(torch.float8_e4m3fn).float() * scales.reshape(-1, 4).view(
        torch.float32
    )
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.03)
