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
    calls = BlockingCalls(lambda: first_results.append(float(blocks.outputs(0, [Form.of(KEPT)])[0][0])))
    for start in (1.0, 11.0):
        for index, slot in enumerate(slots):
            slot.data = start + index
        calls.rehearse(slots)
        calls.make(kernel, slots)
        handed_over = [blocks.outputs(index, [Form.of(KEPT)])[0].tolist() for index in range(3)]
        assert handed_over == [[slot.data] * 4 for slot in slots]
    assert first_results[-1] == (1.0 if copies_at_end else 11.0)
