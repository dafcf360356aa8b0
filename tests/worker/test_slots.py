from types import SimpleNamespace

import pytest
import torch

from harness.transport.forms import Form
from harness.worker.slots import Slot

FIRST = torch.arange(4.0).view(2, 2)
LATER = {
    "values": [FIRST + 1],
    "negated lazily": [torch._neg_view(FIRST)],
    "dtype": [FIRST.int()],
    "shape": [FIRST[:1]],
    "strides": [FIRST.T],
    "count": [FIRST, FIRST + 1],
    "gradient": [FIRST.clone().requires_grad_() * 2],
}


@pytest.mark.parametrize("later", LATER.values(), ids=LATER)
@pytest.mark.parametrize("is_bare", [False, True], ids=["in a list", "bare"])
def test_a_slot_holds_and_describes_its_last_result(later, is_bare):
    held = []

    def outputs(index, forms):
        held[:] = [form.packed_in(form.empty("cpu")) for form in forms]
        return held

    slot = Slot(SimpleNamespace(outputs=outputs), 0, ())
    slot.copy_out(FIRST if is_bare else [FIRST])
    slot.copy_out(later[0] if is_bare and len(later) == 1 else later)
    assert slot.report()["forms"] == [Form.of(tensor).to_json() for tensor in later]
    assert [tensor.tolist() for tensor in held] == [tensor.tolist() for tensor in later]
    assert torch.is_grad_enabled() and not any(tensor.requires_grad for tensor in held)
