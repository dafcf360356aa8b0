"""Handing a worker the inputs of one shape's calls, and reading its results back."""

import os
import pickle
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from harness.checking.buffer_sizes import BufferSizes, BufferTooSmall
from harness.checking.cases import Case
from harness.checking.context import RunContext
from harness.checking.mismatch import Mismatch
from harness.checking.task_functions import Outcome
from harness.common.memory_files import memory_file
from harness.launch.budget import Budget
from harness.launch.process import tampering
from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict
from harness.transport.blocks import Blocks
from harness.transport.channel import Message
from harness.transport.forms import Form
from harness.transport.inputs import Recipe
from harness.transport.tree import Skeleton, unflatten

# The judge holds three copies of a result, and the entry a fourth.
_LARGEST_SHARE_OF_MEMORY = 0.25


class ReportedResult(NamedTuple):
    """A result as the worker described it, with the judge's copies of its tensors if they fitted the slot."""

    skeleton: Skeleton
    forms: Sequence[Form]
    tensors: Sequence[Tensor] | None


class Exchange:
    """The judge's side of one shape's slots. Making one has the worker map them at new addresses."""

    def __init__(self, context: RunContext, buffer_sizes: BufferSizes, budget: Budget) -> None:
        self.context = context
        self.buffer_sizes = buffer_sizes
        self._recipes: dict[int, Recipe] = {}
        self._staged: Recipe | None = None  # of the inputs in the first private slot
        context.device.release_cache()
        self.shared, self.private = context.memory.lay_out(buffer_sizes.layout)
        context.worker.ask(
            "bind",
            budget,
            list(context.memory.descriptors.values()),
            layout=[buffer_sizes.layout.input_bytes, buffer_sizes.layout.output_bytes],
            block_bytes=context.memory.block_bytes,
            updates=context.task.updates,
        )

    def write(self, case: Case, blocks: Blocks, slot: int) -> None:
        """Write a case's tensors to a slot, and tell the worker how they fit together.

        Raises BufferTooSmall if they do not fit.
        """
        needed = self.buffer_sizes.with_inputs(case)
        if needed != self.buffer_sizes:
            raise BufferTooSmall(needed)
        self._send_recipe(case.inputs.recipe, slot)
        targets = blocks.inputs(slot, case.inputs.recipe.regions)
        for target, region in zip(targets, case.inputs.regions, strict=True):
            target.copy_(region)
        if blocks is self.private and slot == 0:
            self._staged = case.inputs.recipe

    def repeat_staged(self, slots: range) -> None:
        """Give these shared slots the inputs that were last written to the first private one."""
        if self._staged:  # a round with no entry in it has none
            for slot in slots:
                self._send_recipe(self._staged, slot)
        for kind in self.buffer_sizes.layout.slot_bytes:
            shared_inputs, _ = self.shared.slot_rows(kind, slots.stop)
            staged_inputs, _ = self.private.slot_rows(kind, 1)
            shared_inputs[slots.start :].copy_(staged_inputs)

    def _send_recipe(self, recipe: Recipe, slot: int) -> None:
        last = self._recipes.get(slot)
        if recipe == last:
            return
        # An entry that starts early sees the old bytes, which in another arrangement could be wild indices.
        if last and last.views != recipe.views:
            for target in self.shared.inputs(slot, recipe.regions):
                target.zero_()
        with os.fdopen(memory_file("recipe"), "w+b") as file:
            pickle.dump(recipe, file)
            file.seek(0)
            self.context.worker.ask("use_recipe", self.context.calls, [file.fileno()], slot=slot)
        self._recipes[slot] = recipe

    def read(self, report: Message, blocks: Blocks, slot: int) -> ReportedResult:
        """Copy a result out of its slot. The worker's `report` of it is checked before it is used."""
        try:
            skeleton = report["skeleton"]
            forms = [*map(Form.from_json, report["forms"])]
            Outcome(*unflatten(skeleton, forms)).updates.items()
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise tampering("a description that fits no result") from None
        found = blocks.outputs(slot, forms)
        if found is None or self._is_too_large(forms):
            return ReportedResult(skeleton, forms, None)
        # A task's own check may look at the strides.
        own = forms if self.context.task.check else map(Form.of, found)
        return ReportedResult(
            skeleton, forms, [form.copy_of(it) for form, it in zip(own, found, strict=True)]
        )

    def mismatch(self, case: Case, returned: ReportedResult) -> Mismatch | None:
        """Say how a result is wrong for `case`, or return None. May raise BufferTooSmall."""
        cases = self.context.cases
        skeleton, forms, tensors = returned
        problem = cases.form_mismatch(case, Outcome(*unflatten(skeleton, forms)))
        if problem:
            return problem
        other_devices = {form.device for form in forms} - self.context.device.memory.keys()
        if other_devices:
            return Mismatch(f"the result has a tensor on `{min(other_devices):.20}`", cause=Cause.DEVICE)
        if self._is_too_large(forms):
            size_gb = _total_bytes(forms) / 1e9
            reason = f"a result of {size_gb:.3g} GB needs a device with four times that memory"
            raise Failure(Verdict.UNSUPPORTED, reason)
        if tensors is None:
            raise BufferTooSmall(self.buffer_sizes.with_result(forms))
        try:
            outcome = Outcome(*unflatten(skeleton, tensors))
        except TypeError:
            raise tampering("an array that NumPy cannot hold") from None
        return cases.mismatch(case, outcome)

    def _is_too_large(self, forms: Sequence[Form]) -> bool:
        return _total_bytes(forms) > _LARGEST_SHARE_OF_MEMORY * self.context.device.memory_bytes


def _total_bytes(forms: Sequence[Form]) -> int:
    return min(2**100, sum(form.nbytes for form in forms))
