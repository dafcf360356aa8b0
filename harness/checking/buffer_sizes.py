"""The sizes of the buffers that one shape needs, which may depend on the seed, the values or the entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from harness.checking.cases import Case, Cases
from harness.checking.task_functions import Outcome
from harness.model.task import Shape
from harness.transport.forms import Form
from harness.transport.layout import ALIGNMENT_BYTES, Layout, Piece, Sizes, fits, largest, place
from harness.transport.tree import flatten

# Rounds copy whole slots, so only a shape that is not timed gets this much to spare for its result.
_SPARE_BYTES = 64 << 20
# A small size that varies can vary by more than a factor of two.
_SMALLEST_VARYING_BYTES = 16 * ALIGNMENT_BYTES


class CaseSizes(NamedTuple):
    """The sizes of one case's inputs, and the forms of the reference's answer."""

    inputs: Sequence[Piece]
    result: Sequence[Form]

    @classmethod
    def of(cls, case: Case, answer: Outcome | None) -> "CaseSizes":
        """Measure a case. `answer` stands in where the case has none of its own."""
        return cls(case.inputs.recipe.regions, _forms(case.expected or answer))


@dataclass(frozen=True)
class BufferSizes:
    """The sizes of a shape's input and output buffers, with a stand-in for the entry's result.

    The stand-in is what the worker returns while a round's fixed cost is measured.
    """

    layout: Layout
    stand_in: Sequence[Form] = ()
    is_from_entry: bool = False  # the stand-in has the forms that the entry returned, not the reference

    @classmethod
    def untimed(cls, case: Case, device_kind: str) -> "BufferSizes":
        """Size the buffers for one case at a shape that is not timed.

        With no answer to go by, the result is taken to be no larger than the inputs.
        """
        likely = bytes_of(_forms(case.expected)) if case.expected else input_bytes(case)
        return cls(Layout(input_bytes(case), largest(likely, {device_kind: _SPARE_BYTES})))

    @classmethod
    def for_benchmark(cls, cases: Cases, shape: Shape) -> "BufferSizes":
        """Size the buffers from cases that are made for the purpose."""
        case_sizes = []
        answer = None
        for number in range(2):
            case = cases.make(shape, f"room/{number}")  # the label decides the case's seed
            if not (case.expected or answer) and cases.functions.has_reference:
                answer = cases.answer(case)
            case_sizes.append(CaseSizes.of(case, answer))
            del case  # two may not fit
        return cls.around(case_sizes, cases.functions.device.kind)

    @classmethod
    def around(cls, case_sizes: Sequence[CaseSizes], device_kind: str) -> "BufferSizes":
        """Size the buffers for these cases, with some to spare if they differ."""
        inputs = [sizes.inputs for sizes in case_sizes]
        outputs = [[(form.device, form.nbytes) for form in sizes.result] for sizes in case_sizes]
        on_device = {device_kind: ALIGNMENT_BYTES}  # a round always copies something there
        layout = Layout(
            largest(_bytes_for_any(inputs), on_device), largest(_bytes_for_any(outputs), on_device)
        )
        return cls(layout, case_sizes[-1].result)

    @classmethod
    def from_json(cls, fields: Any) -> "BufferSizes":
        inputs, outputs, forms = fields
        return cls(Layout(inputs, outputs), [Form.from_json(form) for form in forms])

    def to_json(self) -> list[Any]:
        return [self.layout.input_bytes, self.layout.output_bytes, [form.to_json() for form in self.stand_in]]

    def with_inputs(self, case: Case) -> "BufferSizes":
        """These sizes, or larger ones if the case's inputs need them."""
        grown = _grown(self.layout.input_bytes, input_bytes(case))
        return replace(self, layout=replace(self.layout, input_bytes=grown))

    def with_result(self, forms: Sequence[Form]) -> "BufferSizes":
        """These sizes, or others if the result is too large or is of another kind than the stand-in."""
        capacity = self.layout.output_bytes
        needed = bytes_of(forms)
        if self.is_from_entry or _devices_and_dtypes(forms) == _devices_and_dtypes(self.stand_in):
            return replace(self, layout=replace(self.layout, output_bytes=_grown(capacity, needed)))
        layout = replace(self.layout, output_bytes=largest(capacity, needed))
        return BufferSizes(layout, forms, is_from_entry=True)

    def is_overstated_for(self, forms: Sequence[Form]) -> bool:
        """Whether an entry gave the stand-in more to copy than its result now has."""
        result_bytes = sum(form.nbytes for form in forms)
        stand_in_bytes = sum(form.nbytes for form in self.stand_in)
        return self.is_from_entry and (result_bytes < stand_in_bytes or len(forms) < len(self.stand_in))


class BufferTooSmall(Exception):
    """A call needs other buffers than its shape was set up with. This carries their sizes."""

    def __init__(self, buffer_sizes: BufferSizes) -> None:
        self.buffer_sizes = buffer_sizes


def input_bytes(case: Case) -> Sizes:
    """The bytes of a slot that a case's inputs take."""
    return place(case.inputs.recipe.regions)[1]


def bytes_of(forms: Sequence[Form]) -> Sizes:
    """The bytes of a slot that tensors of these forms take."""
    return place((form.device, form.nbytes) for form in forms)[1]


def _bytes_for_any(seen: Sequence[Sequence[Piece]]) -> Sizes:
    """The bytes that hold any one of these lists of pieces, with some to spare if the lists differ."""
    needed = largest(*(place(pieces)[1] for pieces in seen))
    are_alike = all(pieces == seen[0] for pieces in seen)
    return needed if are_alike else _grown({}, needed)


def _forms(outcome: Outcome | None) -> list[Form]:
    return [Form.of(tensor) for tensor in flatten(outcome)[1]]


def _devices_and_dtypes(forms: Sequence[Form]) -> list[tuple[str, str]]:
    return sorted((form.device, str(form.dtype)) for form in forms)


def _grown(capacity: Sizes, needed: Sizes) -> Sizes:
    if fits(needed, capacity):
        return capacity
    return largest(capacity, largest(needed, times=2), dict.fromkeys(needed, _SMALLEST_VARYING_BYTES))
