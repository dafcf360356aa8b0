"""A call's inputs, taken apart to cross from the judge to a worker.

Tensors go through shared memory, as regions of their storages, so that views of one storage stay so.
Everything around them is pickled. Pickles cross in this direction only.
"""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from harness.transport.forms import Form
from harness.transport.layout import ALIGNMENT_BYTES, Piece


@dataclass(frozen=True)
class View:
    """One input tensor, and where it lies in its region."""

    form: Form
    region: int
    offset_bytes: int
    requires_grad: bool
    is_parameter: bool
    is_conj: bool
    is_neg: bool
    grad: int | None  # the index of its gradient's view


@dataclass(frozen=True)
class Recipe:
    """All that is needed to rebuild the inputs around the bytes of their regions."""

    pickled: bytes
    views: Sequence[View]
    regions: Sequence[Piece]

    def tensors(self, regions: Sequence[Tensor]) -> list[Tensor]:
        """View the regions' bytes as the input tensors."""
        # A storage object for each dtype, since `torch.compile` fails on views of one in several.
        keys = {(view.region, view.form.dtype) for view in self.views if view.form.nbytes}
        storages = {key: from_dlpack(regions[key[0]]).untyped_storage() for key in keys}
        tensors = []
        for view in self.views:
            form = view.form
            device = regions[view.region].device
            tensor = form.empty(device, 0).view(form.dtype)
            start = view.offset_bytes // form.dtype.itemsize
            # An empty tensor keeps a storage of its own, which `out=` can resize.
            storage = storages[view.region, form.dtype] if form.nbytes else tensor.untyped_storage()
            tensor.set_(storage, start, form.shape, form.strides)
            if view.is_neg:
                tensor = torch._neg_view(tensor)
            if view.is_conj:
                tensor = tensor.conj()
            tensor = tensor.detach().requires_grad_(view.requires_grad)
            if view.is_parameter:
                tensor = torch.nn.Parameter(tensor, view.requires_grad)
            tensors.append(tensor)
        return tensors

    def set_gradients(self, tensors: Sequence[Tensor]) -> None:
        for view, tensor in zip(self.views, tensors, strict=True):
            tensor.grad = None if view.grad is None else tensors[view.grad]

    def data(self, tensors: Sequence[Tensor]) -> Any:
        """Rebuild the entry's argument around these tensors."""
        self.set_gradients(tensors)
        return _Unpickler(self.pickled, tensors).load()


class Inputs:
    """The argument that a task's generator made, with its recipe, its tensors and its regions' bytes."""

    def __init__(self, data: Any) -> None:
        self.data = data
        pickled, self.tensors = pickle_around_tensors(data)
        numbers = {id(tensor): number for number, tensor in enumerate(self.tensors)}
        by_storage: dict[object, list[Tensor]] = {}
        for tensor in self.tensors:
            key = (tensor.device, tensor.untyped_storage().data_ptr()) if tensor.numel() else id(tensor)
            by_storage.setdefault(key, []).append(tensor)
        self.regions: list[Tensor] = []
        views = {}
        for sharing in by_storage.values():
            forms = [*map(Form.of, sharing)]
            starts = [int(t.storage_offset()) * t.element_size() if t.numel() else 0 for t in sharing]
            first = min(starts) // ALIGNMENT_BYTES * ALIGNMENT_BYTES  # so each is aligned as it was
            end = max(start + form.span_bytes for start, form in zip(starts, forms, strict=True))
            for tensor, form, start in zip(sharing, forms, starts, strict=True):
                views[id(tensor)] = View(
                    form=form,
                    region=len(self.regions),
                    offset_bytes=start - first,
                    requires_grad=tensor.requires_grad,
                    is_parameter=isinstance(tensor, torch.nn.Parameter),
                    is_conj=tensor.is_conj(),
                    is_neg=tensor.is_neg(),
                    grad=numbers.get(id(tensor.grad)) if tensor.is_leaf else None,
                )
            storage = max((tensor.untyped_storage() for tensor in sharing), key=len)
            self.regions.append(
                forms[0].empty(sharing[0].device, 0).set_(storage, first, (end - first,), (1,))
            )
        pieces = [(region.device.type, len(region)) for region in self.regions]
        self.recipe = Recipe(pickled, [views[id(tensor)] for tensor in self.tensors], pieces)


def pickle_around_tensors(data: Any) -> tuple[bytes, list[Tensor]]:
    """Pickle `data` with a number in place of each dense tensor, and list those tensors."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(data)
    return file.getvalue(), pickler.tensors


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a number in place of each dense tensor, and collects those tensors."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: list[Tensor] = []
        self._numbers: dict[int, int] = {}

    def persistent_id(self, it: Any) -> int | None:
        if not isinstance(it, Tensor) or it.layout != torch.strided or it.is_nested or it.is_quantized:
            return None
        if id(it) not in self._numbers:
            self._numbers[id(it)] = len(self.tensors)
            self.tensors.append(it)
            self.persistent_id(it.grad if it.is_leaf else None)
        return self._numbers[id(it)]


class _Unpickler(pickle.Unpickler):
    """Puts tensors back where `_Pickler` left their numbers."""

    def __init__(self, pickled: bytes, tensors: Sequence[Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._tensors = tensors

    def persistent_load(self, number: int) -> Tensor:
        return self._tensors[number]
