"""Spreads over all cores the random draws that torch makes on one, with the very same values."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from harness.formats import mersenne

# Those that are slow in a task's generator. Its uniform and normal draws must stay in sight of `DrawTracer`.
OF_INPUTS = ("cauchy_", "exponential_", "geometric_", "log_normal_")
# Those with which torch's layers make their weights.
OF_WEIGHTS = ("uniform_", "normal_")

# A piece takes at least 2**12 of the generator's blocks, which is about 20 ms.
_LEAST_DOUBLINGS = 12
# A jump takes about as long as drawing this many.
_BLOCKS_A_JUMP = 800
_TRIAL_ELEMENTS = 64
# Where a generator's state, as 64-bit numbers, has the place of its next word and its block of words.
_NEXT_WORD = 2
_BLOCK = slice(3, 3 + mersenne.BLOCK_WORDS)

# Fills a tensor. It takes the generator as a keyword.
_Fill = Callable[..., Tensor]


@contextmanager
def drawing_in_pieces(samplers: Sequence[str]) -> Iterator[None]:
    """Have these methods of a tensor fill a large one on the CPU in pieces, side by side."""
    with ExitStack() as patches:
        for name in samplers:
            patches.enter_context(patch.object(Tensor, name, _in_pieces(getattr(Tensor, name))))
        yield


def _in_pieces(sampler: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def draw(tensor: Tensor, *args: Any, generator: torch.Generator | None = None, **kwargs: Any) -> Tensor:
        def fill(target: Tensor, generator: torch.Generator | None) -> Tensor:
            return sampler(target, *args, generator=generator, **kwargs)

        if _is_worth_cutting(tensor) and _fill_pieces(tensor, fill, generator or torch.default_generator):
            return tensor
        return fill(tensor, generator)

    return draw


def _is_worth_cutting(tensor: Tensor) -> bool:
    is_large = tensor.numel() >= 2 * mersenne.BLOCK_WORDS << _LEAST_DOUBLINGS
    # Another thread would not be in this one's `inference_mode`, and must not hide an error of autograd's.
    needs_this_thread = tensor.is_inference() or (tensor.requires_grad and torch.is_grad_enabled())
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.is_contiguous()
    return is_large and is_plain and not needs_this_thread and torch.get_num_threads() > 1


def _fill_pieces(tensor: Tensor, fill: _Fill, generator: torch.Generator) -> bool:
    """Fill each piece from the state that the generator would have there, and move the generator on.

    Returns False, and leaves the generator alone, unless every piece ended where the next one began.
    """
    words = _words_an_element(fill, tensor.dtype)
    if words not in (1, 2):
        return False
    threads = torch.get_num_threads()
    blocks = tensor.numel() * words / mersenne.BLOCK_WORDS
    # The jumps are made one after another, so more pieces help only until those take as long as a piece.
    count = min(2 * threads, math.sqrt(blocks / _BLOCKS_A_JUMP))
    doublings = max(_LEAST_DOUBLINGS, math.floor(math.log2(blocks / count)))
    size = (mersenne.BLOCK_WORDS << doublings) // words
    # The last piece takes the remainder too, since torch fills a short tensor in another way.
    pieces = tensor.detach().view(-1).tensor_split([*range(size, tensor.numel() - size + 1, size)])
    starts = [generator.get_state()]
    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(_fill_from, starts[0], fill, pieces[0])]
        for piece in pieces[1:]:
            starts.append(_jumped(starts[-1], doublings))
            jobs.append(pool.submit(_fill_from, starts[-1], fill, piece))
        ends = [job.result() for job in jobs]
        # Not in this thread, where a mode of torch's could take these draws for the task's.
        if not all(pool.map(_go_on_alike, ends, starts[1:])):
            return False
    generator.set_state(ends[-1])
    return True


def _words_an_element(fill: _Fill, dtype: torch.dtype) -> int:
    """How many of the generator's words a sampler takes for each element. Zero if it takes next to none."""
    trial = torch.empty(_TRIAL_ELEMENTS, dtype=dtype, device="cpu")
    end = _fill_from(torch.Generator().get_state(), fill, trial)
    return int(end.numpy().view(np.uint64)[_NEXT_WORD]) // _TRIAL_ELEMENTS


def _fill_from(state: Tensor, fill: _Fill, tensor: Tensor) -> Tensor:
    """Fill a tensor from a generator in this state, and return the state after that."""
    generator = torch.Generator()
    generator.set_state(state)
    fill(tensor, generator=generator)
    return generator.get_state()


def _jumped(state: Tensor, doublings: int) -> Tensor:
    later = state.clone()
    numbers = later.numpy().view(np.uint64)
    numbers[_BLOCK] = mersenne.jumped(numbers[_BLOCK].astype(np.uint32), doublings)
    return later


def _go_on_alike(state: Tensor, other: Tensor) -> bool:
    """Whether generators in two states would draw the same. Normal values show one that was held back too."""
    draws = torch.empty(2, 4, dtype=torch.float64, device="cpu")
    for start, row in zip((state, other), draws, strict=True):
        _fill_from(start, Tensor.normal_, row)
    return torch.equal(*draws)
