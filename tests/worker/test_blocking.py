"""A blocking round hands over every call's own result, however late it copies them."""

import pytest
import torch

from harness.transport.blocks import Blocks
from harness.transport.forms import Form
from harness.transport.layout import Layout
from harness.worker.blocking import BlockingCalls
from harness.worker.slots import Slots

KEPT = torch.empty(4)


@pytest.mark.parametrize(
    ("kernel", "copies_at_end"),
    [
        (lambda value: torch.full((4,), value), True),
        (lambda value: KEPT.fill_(value), False),
        (lambda value: (torch.full((4,), value),), False),
    ],
    ids=["fresh", "reused", "in a tuple"],
)
def test_results_are_copied_at_the_end_only_if_none_is_overwritten(kernel, copies_at_end):
    blocks = Blocks(Layout({"cpu": 4096}, {"cpu": 4096}), {"cpu": torch.zeros(1 << 16, dtype=torch.uint8)})
    all_slots = Slots(blocks, ())
    slots = [all_slots[index] for index in range(3)]
    first_results = []
    calls = BlockingCalls(
        lambda: first_results.append(float(blocks.outputs(0, [Form.of(KEPT)])[0][0])), lambda: None
    )
    for start in (1.0, 11.0):
        for index, slot in enumerate(slots):
            slot.data = start + index
        calls.rehearse(slots)
        calls.make(kernel, slots)
        handed_over = [blocks.outputs(index, [Form.of(KEPT)])[0].tolist() for index in range(3)]
        assert handed_over == [[slot.data] * 4 for slot in slots]
    assert first_results[-1] == (1.0 if copies_at_end else 11.0)


@pytest.mark.parametrize(
    ("later", "is_in_time"),
    [
        (lambda value: torch.full((7,), value), True),
        (lambda value: [torch.full((4,), value)], True),
        (lambda value: torch.full((1,), value), False),
        (lambda value: torch.full((4,), value, dtype=torch.float64), False),
    ],
    ids=["longer", "in a list", "one element", "wider"],
)
def test_a_result_that_changes_its_form_is_handed_over_as_it_is(later, is_in_time):
    blocks = Blocks(Layout({"cpu": 4096}, {"cpu": 4096}), {"cpu": torch.zeros(1 << 16, dtype=torch.uint8)})
    all_slots = Slots(blocks, ())
    slots = [all_slots[index] for index in range(3)]
    reports = []
    calls = BlockingCalls(lambda: None, lambda: reports.append(slots[2].report()))
    for kernel in (lambda value: torch.full((4,), -value), later):
        for index, slot in enumerate(slots):
            slot.data = 1.0 + index
        calls.rehearse(slots)
        calls.make(kernel, slots)
    [form] = map(Form.from_json, slots[2].report()["forms"])
    expected = later(3.0)[0] if isinstance(later(3.0), list) else later(3.0)
    assert form == Form.of(expected) and torch.equal(blocks.outputs(2, [form])[0], expected)
    assert reports[-1] == slots[2].report() or not is_in_time
