"""The worker's view of shared memory: the tensors that an entry gets, and where its results go."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from harness.model.verdict import Failure, Verdict
from harness.transport.blocks import Blocks
from harness.transport.layout import copy_of, dtype_name, raw_bytes, span_bytes
from harness.transport.tree import Skeleton, dtype_named, flatten, plain, unflatten


class Slot:
    """One call's input and output tensors in shared memory."""

    def __init__(self, blocks: Blocks, index: int) -> None:
        self._layout = blocks.layout
        self.inputs = [
            blocks.tensor_at(place, index).requires_grad_(place.requires_grad)
            for place in blocks.layout.inputs
        ]
        self._outputs = blocks.outputs(index)
        # An output whose strides leave gaps or overlap is copied as raw bytes.
        self._as_bytes = [
            self._layout.keeps_strides and out.nbytes != span_bytes(out) for out in self._outputs
        ]
        self._targets = [
            raw_bytes(out) if raw else out for out, raw in zip(self._outputs, self._as_bytes, strict=True)
        ]
        self.values: list[Any] = []  # the plain (non-tensor) values in its last result
        self.arrange(blocks.layout.data)

    def arrange(self, skeleton: Skeleton) -> None:
        """Nest the input tensors as `skeleton` says, to make the entry's argument."""
        self.skeleton = skeleton
        self.data = unflatten(skeleton, self.inputs)

    def is_intact(self) -> bool:
        """Whether the inputs are as built: the entry may reorder a list or reshape a tensor in place."""
        try:
            skeleton, tensors = flatten(self.data)
        except TypeError:
            return False
        return skeleton == self.skeleton and all(
            got is given and (list(got.shape), list(got.stride())) == (place.shape, place.strides)
            for got, given, place in zip(tensors, self.inputs, self._layout.inputs, strict=True)
        )

    def copy_out(self, result: Any) -> None:
        """Check the structure of the entry's result, and copy its tensors to the slot's outputs."""
        returned: list[Tensor] = []
        self.values = []
        self._collect(result, self._layout.result, "the result", returned)
        with torch.no_grad():
            if len(returned) == 1:
                self._targets[0].copy_(returned[0])
            elif returned:  # in one launch, where the strides allow
                torch._foreach_copy_(self._targets, returned)

    def _collect(self, got: Any, expected: Skeleton, path: str, returned: list[Tensor]) -> None:
        kind, content = expected
        if kind == "tensor":
            _require_type(got, (Tensor, torch.nn.Parameter), path, "a tensor")
            _require_form(got, self._outputs[content], path)
            if self._layout.keeps_strides:
                got = got.resolve_conj().resolve_neg()
                _require_strides(got, self._outputs[content], path)
            returned.append(raw_bytes(got) if self._as_bytes[content] else got)
        elif kind == "value":
            _require_type(plain(got), (type(content),), path, repr(content))
            self.values.append(plain(got))
        elif kind == "dtype":
            _require(got is dtype_named(content), f"{path} is not torch.{content}")
        elif kind == "dict":
            _require_type(got, (dict, OrderedDict, defaultdict), path, "a dict")
            keys = [key for key, _ in content]
            _require(set(got) == set(keys), f"{path} has the keys {list(got)}; expected {keys}")
            for key, item in content:
                self._collect(got[key], item, f"{path}[{key!r}]", returned)
        else:
            # Named tuples, such as torch.sort gives, are read directly, bypassing any overridden methods.
            got = tuple(tuple.__iter__(got)) if isinstance(got, tuple) else got
            kind, content = ("tuple", [item for _, item in content]) if kind == "named" else (kind, content)
            _require_type(got, (list, tuple), path, f"a {kind} of {len(content)}")
            _require(len(got) == len(content), f"{path} has a count of {len(got)}; expected {len(content)}")
            for index, item in enumerate(content):
                self._collect(got[index], item, f"{path}[{index}]", returned)


class Slots:
    """The slots of one shape, each made when it is first used."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._slots: dict[int, Slot] = {}
        self.next_skeletons: dict[int, Skeleton] = {}  # for calls whose plain values are not the layout's

    def __getitem__(self, index: int) -> Slot:
        return self._slots[index]

    def refreshed(self, index: int) -> Slot:
        """Prepare a slot that the judge has just written to for a call.

        It bumps the inputs' `_version`, which a write from another process leaves as it was.
        """
        if index not in self._slots or not self._slots[index].is_intact():
            with torch.inference_mode(False):
                self._slots[index] = Slot(self._blocks, index)
        skeleton = self.next_skeletons.pop(index, self._blocks.layout.data)
        if skeleton != self._slots[index].skeleton:
            self._slots[index].arrange(skeleton)
        for tensor in self._slots[index].inputs:
            if tensor.requires_grad:
                tensor.grad = None
        torch.autograd.graph.increment_version(self._slots[index].inputs)
        return self._slots[index]

    def stand_in(self) -> Callable[[Any], Any]:
        """Make a dummy entry that does no work, and returns tensors of the right form."""
        result = unflatten(self._blocks.layout.result, [*map(copy_of, self._blocks.outputs(0))])
        return lambda data: result


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise Failure(Verdict.WRONG, problem)


def _require_type(got: Any, types: tuple[type, ...], path: str, wanted: str) -> None:
    if type(got) in types:
        return
    name = type(got).__name__
    if isinstance(got, types):
        rule = "plain tensors only: a subclass could put its work off until it is read"
        raise Failure(Verdict.UNFAIR, f"{path} is a {name}, a subclass of {types[0].__name__} (rule: {rule})")
    raise Failure(Verdict.WRONG, f"{path} is {'None' if got is None else f'a {name}'}; expected {wanted}")


def _require_form(got: Tensor, output: Tensor, path: str) -> None:
    expected = output.layout, output.device, output.dtype, output.shape
    if (got.layout, got.device, got.dtype, got.shape) == expected:
        return
    _require(got.layout == torch.strided, f"{path} has layout {got.layout}; expected a dense tensor")
    _require(got.device == output.device, f"{path} is on device {got.device}; expected {output.device}")
    _require(got.dtype == output.dtype, f"{path} has dtype {dtype_name(got)}; expected {dtype_name(output)}")
    raise Failure(Verdict.WRONG, f"{path} has shape {list(got.shape)}; expected {list(output.shape)}")


def _require_strides(got: Tensor, output: Tensor, path: str) -> None:
    pairs = zip(got.shape, got.stride(), output.stride(), strict=True)
    if got.numel() and any(size > 1 and ours != theirs for size, ours, theirs in pairs):
        strides = f"{list(got.stride())}, and had {list(output.stride())} at its first call"
        raise Failure(Verdict.WRONG, f"{path} has the strides {strides}")
