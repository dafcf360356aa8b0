"""flashinfer-bench's `dsa_topk_indexer` problems, whose answer is a set of tokens in any order.

Their cache of keys is in pages. A page holds its tokens' keys in FP8, and then an fp32 scale for each token.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from harness.formats.sol_execbench.comparison import compare_as_flashinfer
from harness.model.cause import Cause
from harness.model.complaint import Complaint

CACHE = "k_index_cache_fp8"
_SCORED_FROM = {"q_index_fp8", CACHE, "weights", "seq_lens", "block_table"}
_SCALE_BYTES = 4
_LARGEST_FP8 = 448


def draw_cache(sizes: list[int], device: torch.device | str) -> Tensor:
    """Quantise normal keys into a cache. Random bytes would hold NaNs and wild scales."""
    pages, page_size, _, token_bytes = sizes
    keys = torch.randn(pages, page_size, token_bytes - _SCALE_BYTES, dtype=torch.bfloat16, device=device)
    scales = keys.abs().amax(-1, keepdim=True).float().clamp_(min=1e-4) / _LARGEST_FP8
    parts = ((keys / scales).to(torch.float8_e4m3fn), scales)
    return torch.cat([part.view(torch.int8).flatten(1) for part in parts], 1).view(sizes)


def compare_top_k(got: Tensor, wanted: Tensor, inputs: Mapping[str, Any]) -> Complaint:
    """Compare two choices of tokens by their scores, so that a tie may go either way. Negative is padding."""
    ordered = got.clamp(min=-1).sort(-1).values
    if ((ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)).any():
        return _wrong_indices("a row has the same index twice")
    if not inputs.keys() >= _SCORED_FROM:
        differs = (ordered != wanted.clamp(min=-1).sort(-1).values).any(-1)
        text = f"{int(differs.sum())} of {differs.numel()} rows have other indices than the reference's"
        return _wrong_indices(text) if differs.any() else Complaint("", errors=(0.0, 0.0))
    if not _lie_in_their_sequences(got, inputs):
        return _wrong_indices("an index names a token that is not in its row's sequence")
    if not torch.equal((got >= 0).sum(-1), (wanted >= 0).sum(-1)):
        return _wrong_indices("a row has another number of indices than the reference's")
    found = compare_as_flashinfer(_sorted_scores(got, inputs), _sorted_scores(wanted, inputs), 1)
    return found.about("the scores of its tokens")


def _wrong_indices(text: str) -> Complaint:
    return Complaint(text, Cause.INFINITY, (0.0, 0.0))  # which is their error for these


def _lie_in_their_sequences(indices: Tensor, inputs: Mapping[str, Any]) -> bool:
    page_size = inputs[CACHE].size(1)
    for row, pages, length in zip(indices, inputs["block_table"], inputs["seq_lens"].tolist(), strict=True):
        tokens = pages.long()[:, None] * page_size + torch.arange(page_size, device=pages.device)
        if not torch.isin(row[row >= 0], tokens.flatten()[:length]).all():
            return False
    return True


def _sorted_scores(indices: Tensor, inputs: Mapping[str, Any]) -> Tensor:
    """Score each token: the weighted sum over the heads of ReLU(query · key). Padding scores -inf."""
    pages, page_size, _, token_bytes = inputs[CACHE].shape
    key_bytes = token_bytes - _SCALE_BYTES
    keys, scales = inputs[CACHE].flatten(1).tensor_split([page_size * key_bytes], 1)
    tokens = indices.clamp(min=0).long()
    chosen = keys.reshape(pages * page_size, key_bytes)[tokens].view(torch.float8_e4m3fn).float()
    chosen *= scales.flatten().view(torch.float32)[tokens].unsqueeze(-1)
    by_head = torch.einsum("bhd,btd->bht", inputs["q_index_fp8"].float(), chosen).relu_()
    scores: Tensor = (by_head * inputs["weights"].unsqueeze(-1)).sum(1)
    return scores.masked_fill(indices < 0, -torch.inf).sort(-1).values
