"""How much of a slot one shape needs, when sizes may depend on the seed, the values or the entry."""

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


class Sample(NamedTuple):
    """The sizes of one case's inputs, and the forms of the reference's answer."""

    inputs: Sequence[Piece]
    result: Sequence[Form]

    @classmethod
    def of(cls, case: Case, answer: Outcome | None) -> "Sample":
        """`answer` stands in where the case has none of its own."""
        return cls(case.inputs.recipe.regions, _forms(case.expected or answer))


@dataclass(frozen=True)
class Room:
    """A shape's layout, and a result to stand in for the entry's while a round's fixed cost is measured."""

    layout: Layout
    stand_in: Sequence[Form] = ()
    is_entrys: bool = False  # the stand-in has the forms that the entry returned, not the reference

    @classmethod
    def untimed(cls, case: Case, device_kind: str) -> "Room":
        """With no answer to go by, the result is taken to be no larger than the inputs."""
        likely = bytes_of(_forms(case.expected)) if case.expected else input_bytes(case)
        return cls(Layout(input_bytes(case), largest(likely, {device_kind: _SPARE_BYTES})))

    @classmethod
    def for_benchmark(cls, cases: Cases, shape: Shape) -> "Room":
        """Size a room from cases that are made for the purpose."""
        samples, answer = [], None
        for number in range(2):
            case = cases.make(shape, f"room/{number}")
            if not (case.expected or answer) and cases.functions.has_reference:
                answer = cases.answer(case)
            samples.append(Sample.of(case, answer))
            del case  # two may not fit
        return cls.around(samples, cases.functions.device.kind)

    @classmethod
    def around(cls, samples: Sequence[Sample], device_kind: str) -> "Room":
        """A room for these samples, with some to spare if they differ."""
        inputs = [sample.inputs for sample in samples]
        outputs = [[(form.device, form.nbytes) for form in sample.result] for sample in samples]
        sizes = []
        for seen in (inputs, outputs):
            taken = largest(*(place(pieces)[1] for pieces in seen))
            sizes.append(taken if all(pieces == seen[0] for pieces in seen) else _grown({}, taken))
        on_device = {device_kind: ALIGNMENT_BYTES}  # a round always copies something there
        return cls(Layout(*(largest(own, on_device) for own in sizes)), samples[-1].result)

    @classmethod
    def from_json(cls, fields: Any) -> "Room":
        inputs, outputs, forms = fields
        return cls(Layout(inputs, outputs), [*map(Form.from_json, forms)])

    def to_json(self) -> list[Any]:
        return [self.layout.input_bytes, self.layout.output_bytes, [form.to_json() for form in self.stand_in]]

    def with_inputs(self, case: Case) -> "Room":
        """This room, or a larger one if the case's inputs need it."""
        return replace(
            self, layout=replace(self.layout, input_bytes=_grown(self.layout.input_bytes, input_bytes(case)))
        )

    def with_result(self, forms: Sequence[Form]) -> "Room":
        """This room, or another if the result is too large for it or is of another kind than the stand-in."""
        room, needed = self.layout.output_bytes, bytes_of(forms)
        if self.is_entrys or _kinds(forms) == _kinds(self.stand_in):
            return replace(self, layout=replace(self.layout, output_bytes=_grown(room, needed)))
        return Room(replace(self.layout, output_bytes=largest(room, needed)), forms, is_entrys=True)

    def is_overstated_for(self, forms: Sequence[Form]) -> bool:
        """Whether an entry gave the stand-in more to copy than its result now has."""
        total, stated = (sum(form.nbytes for form in each) for each in (forms, self.stand_in))
        return self.is_entrys and (total < stated or len(forms) < len(self.stand_in))


class Outgrown(Exception):
    """A call needs another room than its shape was set up with."""

    def __init__(self, room: Room) -> None:
        self.room = room


def input_bytes(case: Case) -> Sizes:
    return place(case.inputs.recipe.regions)[1]


def bytes_of(forms: Sequence[Form]) -> Sizes:
    return place((form.device, form.nbytes) for form in forms)[1]


def _forms(outcome: Outcome | None) -> list[Form]:
    return [*map(Form.of, flatten(outcome)[1])]


def _kinds(forms: Sequence[Form]) -> list[tuple[str, str]]:
    return sorted((form.device, str(form.dtype)) for form in forms)


def _grown(room: Sizes, needed: Sizes) -> Sizes:
    if fits(needed, room):
        return room
    return largest(room, largest(needed, times=2), dict.fromkeys(needed, _SMALLEST_VARYING_BYTES))
