"""How much of a slot one shape needs, when sizes may depend on the seed, the values or the entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.checking.cases import Case, Cases
from harness.checking.task_functions import Outcome
from harness.model.task import Shape
from harness.transport.forms import Form
from harness.transport.layout import ALIGNMENT_BYTES, Layout, Sizes, fits, largest, place
from harness.transport.tree import flatten

# Rounds copy whole slots, so only a shape that is not timed gets this much to spare for its result.
_SPARE_BYTES = 64 << 20
# A small size that varies can vary by more than a factor of two.
_SMALLEST_VARYING_BYTES = 16 * ALIGNMENT_BYTES


@dataclass(frozen=True)
class Room:
    """A shape's layout, and a result to stand in for the entry's while a round's fixed cost is measured."""

    layout: Layout
    stand_in: Sequence[Form] = ()
    is_entrys: bool = False  # the stand-in has the forms that the entry returned, not the reference

    @classmethod
    def untimed(cls, case: Case, device_kind: str) -> "Room":
        outputs = largest(bytes_of(_forms(case.expected)), {device_kind: _SPARE_BYTES})
        return cls(Layout(input_bytes(case), outputs))

    @classmethod
    def for_benchmark(cls, cases: Cases, shape: Shape, samples: int) -> "Room":
        """Size a room from sample cases, with some to spare if they differ."""
        inputs, outputs, forms = [], [], list[Form]()
        for number in range(samples):
            case = cases.make(shape, f"room/{number}")
            if case.expected or (number == 0 and cases.functions.has_reference):
                forms = _forms(case.expected or cases.answer(case))
            assert case.inputs is not None
            inputs.append(case.inputs.recipe.regions)
            outputs.append([(form.device, form.nbytes) for form in forms])
            del case  # two may not fit
        sizes = []
        for seen in (inputs, outputs):
            taken = largest(*(place(pieces)[1] for pieces in seen))
            sizes.append(taken if seen[0] == seen[-1] else _grown({}, taken))
        on_device = {cases.functions.device.kind: ALIGNMENT_BYTES}  # a round always copies something there
        return cls(Layout(*(largest(own, on_device) for own in sizes)), forms)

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
    assert case.inputs is not None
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
