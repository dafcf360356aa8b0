"""Lazy entries, and which of them a task's check lets pass."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from harness.checking.buffer_sizes import CaseSizes
from harness.checking.cases import Case, Cases
from harness.checking.draws import Values
from harness.checking.task_functions import Outcome
from harness.model.task import Shape
from harness.model.verdict import Failure
from harness.transport.forms import Form, copy_of
from harness.transport.paths import updated_in
from harness.transport.tree import flatten, unflatten

NOTHING = "does nothing"
AN_INPUT = "returns an input"
ZEROS = "returns zeros"
OLD_ANSWER = "repeats its previous answer"
# A lazy answer can be right by luck, where a task has few possible answers.
_TRIES = 4
_MOST_INPUTS_RETURNED = 4


class LazyEntry(NamedTuple):
    """One way of giving a result without computing it."""

    name: str
    number: int = 0  # among those of that name, such as the input that it returns


class LazyTrials:
    """Tries lazy entries at one shape, under whatever check the cases have at the time."""

    def __init__(self, cases: Cases, shape: Shape, answer: Outcome | None) -> None:
        """Set up the trials. `answer` is the reference's to an earlier case, if there is a reference."""
        self._cases = cases
        self._shape = shape
        self._answer = answer
        self.case_sizes: list[CaseSizes] = []  # the sizes of the cases on the task's own values

    def passing(self, values: Values = Values.OWN) -> list[LazyEntry]:
        """The lazy entries that pass several cases of these values in a row."""
        cases = self._cases
        previous = self._answer
        if values is not Values.OWN:
            previous = cases.make(self._shape, "lazy/first", values=values).expected
        passing = None
        for number in range(_TRIES):
            case = cases.make(self._shape, f"lazy/{number}", values=values)
            if values is Values.OWN:
                self.case_sizes.append(CaseSizes.of(case, previous))
            passing = self._passing_case(case, previous, passing)
            if not passing or not cases.functions.device.works():
                break
            previous = previous and (case.expected or cases.answer(case))
            del case
        return passing or []

    def passing_once(self, values: Values, among: Collection[LazyEntry]) -> list[LazyEntry]:
        """The lazy entries, of those in `among`, that also pass one case of other values."""
        case = self._cases.make(self._shape, "lazy/other", values=values)
        return self._passing_case(case, self._answer, among)

    def _passing_case(
        self, case: Case, previous: Outcome | None, among: Collection[LazyEntry] | None
    ) -> list[LazyEntry]:
        outcomes = _lazy_outcomes(case, previous, self._cases.functions.task.updates)
        passing = []
        for lazy, outcome in outcomes:
            is_candidate = among is None or lazy in among
            if is_candidate and self._passes(case, outcome):
                passing.append(lazy)
        return passing

    def _passes(self, case: Case, outcome: Outcome) -> bool:
        cases = self._cases
        with suppress(Failure):  # a check need not be ready for such a result
            return cases.functions.device.works() and not cases.mismatch(case, outcome, is_trial=True)
        return False


def _lazy_outcomes(
    case: Case, previous: Outcome | None, updates: Sequence[str]
) -> Iterator[tuple[LazyEntry, Outcome]]:
    """Yield each lazy entry with the outcome that it would produce."""
    inputs = case.inputs.tensors
    untouched = updated_in(case.inputs.data, updates)
    yield LazyEntry(NOTHING), Outcome(None, untouched)
    if previous is None:  # there is no reference to say what a result looks like
        for number, tensor in enumerate(inputs[:_MOST_INPUTS_RETURNED]):
            yield LazyEntry(AN_INPUT, number), Outcome(copy_of(tensor), {})
            yield LazyEntry(ZEROS, number), Outcome(_zeros(tensor), {})
        return
    # Plain values are the previous answer's, since a lazy entry would not know this one's.
    skeleton, old = flatten(previous.result)
    outputs = flatten((case.expected or previous).result)[1]
    if len(outputs) != len(old):
        outputs = old
    alike = [[tensor for tensor in inputs if tensor.shape == output.shape] for output in outputs]
    choice_count = min(_MOST_INPUTS_RETURNED, *map(len, alike)) if alike else 0
    for number in range(choice_count):
        chosen = [own[(number + at) % len(own)] for at, own in enumerate(alike)]
        yield LazyEntry(AN_INPUT, number), Outcome(_copied(skeleton, chosen), untouched)
    blank = {path: _zeros(it) if isinstance(it, torch.Tensor) else 0 for path, it in untouched.items()}
    yield LazyEntry(ZEROS), Outcome(unflatten(skeleton, [*map(_zeros, outputs)]), blank)
    yield LazyEntry(OLD_ANSWER), Outcome(*_copied(*flatten(previous)))


def _copied(skeleton: Any, tensors: Sequence[torch.Tensor]) -> Any:
    return unflatten(skeleton, [*map(copy_of, tensors)])


def _zeros(tensor: torch.Tensor) -> torch.Tensor:
    form = Form.of(tensor)
    return form.packed_in(form.empty(tensor.device).zero_())
