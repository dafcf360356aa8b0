"""Finding which of a call's inputs were written to, however the write was made."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from harness.transport.inputs import Inputs, View
from harness.transport.paths import matches, walk


class ReferenceInputs:
    """A case's tensors as the reference gets them: on the same memory, or on a copy of it."""

    def __init__(self, inputs: Inputs, copied: bool) -> None:
        self.copied = copied
        self._originals = inputs.regions
        self._regions = [region.clone() for region in inputs.regions] if copied else inputs.regions
        self.tensors = inputs.recipe.tensors(self._regions)
        self._before = self._state()

    def was_written(self) -> bool:
        """Whether anything has written to the tensors since they were made."""
        is_spoiled = self.copied and not all(map(_equal, self._regions, self._originals))
        return is_spoiled or self._state() != self._before

    def _state(self) -> list[int]:
        """torch's counts of writes, and checksums for the writes that it does not count."""
        sums = []
        for region in self._regions:
            words, rest = region.tensor_split([len(region) // 8 * 8])
            sums += [int(words.view(torch.int64).sum() if len(words) else 0), *rest.tolist()]
        return [*sums, *(tensor._version for tensor in self.tensors)]


def changed_inputs(inputs: Inputs, after: Sequence[Tensor], writable: Sequence[str]) -> Iterator[str]:
    """The paths of the tensors, other than the `writable` ones, whose regions now have other bytes."""
    if "data" in writable:
        return
    paths = paths_of(inputs)
    by_region: dict[int, list[tuple[View, str | None]]] = {}  # a writable view has no path
    for tensor, view in zip(inputs.tensors, inputs.recipe.views, strict=True):
        own = paths.get(id(tensor), ["data"])
        is_writable = any(matches(path, writable) for path in own)
        by_region.setdefault(view.region, []).append((view, None if is_writable else own[0]))
    for region, views in by_region.items():
        if any(path for _, path in views) and not _equal(after[region], inputs.regions[region]):
            differs = after[region] != inputs.regions[region]
            for view, path in views:
                if path is None:
                    _bytes_of(view, differs).fill_(False)
            for view, path in views:
                if path and _bytes_of(view, differs).any():
                    yield path


def paths_of(inputs: Inputs) -> dict[int, list[str]]:
    """The paths at which each tensor of the inputs stands, by its `id`."""
    paths: dict[int, list[str]] = {}
    for path, leaf in walk(inputs.data, "data"):
        paths.setdefault(id(leaf), []).append(path)
    return paths


def _equal(now: Tensor, before: Tensor) -> bool:
    if len(now) % 8 == 0:  # words compare several times faster
        now = now.view(torch.int64)
        before = before.view(torch.int64)
    return torch.equal(now, before)


def _bytes_of(view: View, region: Tensor) -> Tensor:
    """The part of a region's bytes that a view covers."""
    size = view.form.dtype.itemsize
    strides = (*(stride * size for stride in view.form.strides), 1)
    return region.as_strided((*view.form.shape, size), strides, view.offset_bytes)
