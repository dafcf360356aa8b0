"""Spreading a generator's slow random draws over the CPU's cores, where torch would use one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

# Not `uniform_` or `normal_`. They are several times faster, and they make weights, which a reference or an
# entry may draw again from the same seed.
_SAMPLERS = ("cauchy_", "exponential_", "geometric_", "log_normal_")
# Fixed, so that a seed gives the same values with any number of cores.
PIECE_ELEMENTS = 1 << 21


@contextmanager
def drawing_in_pieces() -> Iterator[None]:
    """Have the slow samplers fill a large CPU tensor in pieces. The distribution stays the same."""
    for name in _SAMPLERS:
        setattr(Tensor, name, _in_pieces(getattr(Tensor, name)))
    try:
        yield
    finally:
        for name in _SAMPLERS:
            delattr(Tensor, name)  # it inherits the original


def _in_pieces(sampler: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def draw(tensor: Tensor, *args: Any, generator: torch.Generator | None = None, **kwargs: Any) -> Tensor:
        # Another thread would not be in this one's `no_grad` or `inference_mode`.
        is_plain = tensor.is_contiguous() and not (tensor.requires_grad or tensor.is_inference())
        if not (tensor.is_cpu and is_plain and tensor.numel() > PIECE_ELEMENTS):
            return sampler(tensor, *args, generator=generator, **kwargs)
        first_seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))

        def fill(number: int, piece: Tensor) -> None:
            sampler(piece, *args, generator=torch.Generator().manual_seed(first_seed + number), **kwargs)

        pieces = tensor.view(-1).split(PIECE_ELEMENTS)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(fill, range(len(pieces)), pieces))
        return tensor

    return draw
