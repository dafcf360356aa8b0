"""The worker's view of shared memory: the argument that an entry gets, and where its result goes."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.transport.blocks import Blocks
from harness.transport.channel import MESSAGE_LIMIT_BYTES, Message
from harness.transport.forms import Form, copyable
from harness.transport.inputs import Recipe, pickle_around_tensors
from harness.transport.paths import updated_in
from harness.transport.tree import Skeleton, SubclassInResult, flatten

# The rest of a message is for times and notes.
_REPORT_LIMIT_BYTES = MESSAGE_LIMIT_BYTES * 7 // 8


class Slot:
    """One call's inputs and result in shared memory."""

    def __init__(self, blocks: Blocks, index: int, updates: Sequence[str]) -> None:
        self._blocks = blocks
        self._index = index
        self._updates = updates
        self.recipe: Recipe | None = None  # of the inputs that the judge writes next
        self.data: Any = None
        self._built: Recipe | None = None
        self._tensors: list[Tensor] = []
        self._tensors_as_built: object = None
        self._objects_as_built: object = None
        self._retired: list[Tensor] = []  # kept alive, so that no `id` that an entry has cached is used twice
        self._call_count = 0
        self._skeleton: Skeleton = []
        self._forms: list[Form] = []
        self._outlines: object = []  # what the forms hold, but quicker to make and compare
        self._targets: list[Tensor] = []
        self._lone_outline: object = None  # of the last result, if that was one tensor that needs only a copy

    def refresh(self) -> None:
        """Get ready for a call on what the judge has just written.

        The entry gets the same objects as last time, unless it changed them. Its tensors' `_version` is
        bumped, which a write from another process leaves as it was.
        """
        if self.recipe is None:  # there is no entry yet
            return
        self._call_count += 1
        same_views = self._built and self._built.views == self.recipe.views
        if not (same_views and self._tensor_state() == self._tensors_as_built):
            self._retired += self._tensors
            with torch.inference_mode(False):  # an inference tensor has no version to bump
                self._tensors = self.recipe.tensors(self._blocks.inputs(self._index, self.recipe.regions))
            torch.autograd.graph.increment_version(self._tensors * self._call_count)
            self._built = None
        self.recipe.set_gradients(self._tensors)
        if self._built != self.recipe or self._object_state() != self._objects_as_built:
            try:
                self.data = self.recipe.data(self._tensors)
                self._built = self.recipe
            except Exception as error:
                problem = f"its inputs cannot be rebuilt in another process: {type(error).__name__}: {error}"
                raise Failure(Verdict.UNSUPPORTED, f"the task cannot be judged: {problem}") from None
            self._tensors_as_built = self._tensor_state()
            self._objects_as_built = self._object_state()
        torch.autograd.graph.increment_version(self._tensors)

    @property
    def has_lone_target(self) -> bool:
        return self._lone_outline is not None

    @property
    def lone_target(self) -> Tensor:
        """Where a result that is one tensor goes."""
        return self._targets[0]

    def needs_only_a_copy(self, result: Any) -> bool:
        """Whether a result is one tensor, of the same form as the last."""
        return _is_plain_tensor(result) and _outline(result) == self._lone_outline

    def copy_out(self, result: Any) -> None:
        """Copy the tensors of a result, and of the inputs that are part of it, to the slot if they fit.

        An entry that synchronises is charged for the host's time in here, so the usual case comes first.
        """
        if self.needs_only_a_copy(result):
            self.lone_target.copy_(result)
            return
        try:
            self._skeleton, tensors = flatten(
                (result, updated_in(self.data, self._updates)), subclasses=False
            )
        except SubclassInResult as found:
            rule = "plain tensors only: a subclass could put its work off until it is read"
            raise Failure(Verdict.UNFAIR, f"the result has {found} (rule: {rule})", Cause.SUBCLASS) from None
        except TypeError as error:
            raise Failure(Verdict.WRONG, f"in the result, {error}", Cause.STRUCTURE) from None
        outlines = [*map(_outline, tensors)]
        if outlines != self._outlines:
            forms = [*map(Form.of, tensors)]
            with torch.inference_mode(False):
                targets = self._blocks.outputs(self._index, forms) or []
                self._targets = [*map(copyable, targets)]
            self._forms = forms
            self._outlines = outlines
        is_lone = _is_plain_tensor(result) and not self._updates and copyable(result) is result
        self._lone_outline = _outline(result) if is_lone and self._targets else None
        with torch.set_grad_enabled(False):  # quicker than no_grad
            if len(self._targets) == 1:
                self._targets[0].copy_(copyable(tensors[0]))
            elif self._targets:  # in one launch, where the strides allow
                torch._foreach_copy_(self._targets, [*map(copyable, tensors)])

    def report(self) -> Message:
        """Describe the last result, which the judge needs in order to read it."""
        report = {"skeleton": self._skeleton, "forms": [form.to_json() for form in self._forms]}
        if len(json.dumps(report)) > _REPORT_LIMIT_BYTES:
            problem = f"describing the result takes over {_REPORT_LIMIT_BYTES >> 10} KB"
            raise Failure(Verdict.UNSUPPORTED, f"{problem}; return many numbers as a tensor, not as a list")
        return report

    def _tensor_state(self) -> object:
        return [(Form.of(tensor), tensor.data_ptr(), tensor.requires_grad) for tensor in self._tensors]

    def _object_state(self) -> object:
        try:
            pickled, tensors = pickle_around_tensors(self.data)
        except Exception:  # the entry has put something of its own there
            return object()
        return pickled, [*map(id, tensors)]


def stand_in_result(forms: Sequence[Form]) -> Tensor | list[Tensor]:
    """Tensors of these forms, as a slot takes them most quickly: a fixed cost must not exceed an entry's."""
    tensors = [form.packed_in(form.empty(form.device)) for form in forms]
    return tensors[0] if len(tensors) == 1 else tensors


def _is_plain_tensor(result: Any) -> bool:
    is_dense = type(result) is Tensor and result.layout is torch.strided and not result.is_nested
    return is_dense and not result.requires_grad


def _outline(tensor: Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.device


class Slots(dict[int, Slot]):
    """The slots of one shape, each made when it is first used."""

    def __init__(self, blocks: Blocks, updates: Sequence[str]) -> None:
        self._blocks = blocks
        self._updates = updates

    def __missing__(self, index: int) -> Slot:
        return self.setdefault(index, Slot(self._blocks, index, self._updates))

    def refreshed(self, index: int) -> Slot:
        self[index].refresh()
        return self[index]
