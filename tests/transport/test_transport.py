import gc
import os
import weakref

import pytest
import torch

import task
from harness.transport.blocks import Blocks
from harness.transport.channel import MESSAGE_LIMIT_BYTES, BadMessage, Channel
from harness.transport.forms import Form, as_integers
from harness.transport.inputs import Inputs
from harness.transport.layout import Layout, place
from harness.transport.tree import flatten


@pytest.mark.parametrize(
    "data", [b"\x80\x04K\x01.", b"[1]", b"[" * 50_000, b" " * MESSAGE_LIMIT_BYTES + b"{}"], ids=len
)
def test_only_small_json_objects_are_messages(data):
    near, far = Channel.pair()
    os.write(far.fileno(), data)
    with pytest.raises(BadMessage):
        near.receive()


def test_a_tuple_crosses_with_its_strides_and_each_tensor_has_its_own_storage():
    data = task.group_gemm_input([40, 72], 128, 256, 2, seed=1, device="cpu")
    sent = Inputs(data)
    layout = Layout(place(sent.recipe.regions)[1], {"cpu": 1024})
    blocks = Blocks(layout, {"cpu": torch.zeros(2 * layout.slot_bytes["cpu"], dtype=torch.uint8)})
    regions = blocks.inputs(1, sent.recipe.regions)
    for target, region in zip(regions, sent.regions, strict=True):
        target.copy_(region)

    received = sent.recipe.tensors(regions)
    for got, tensor in zip(received, sent.tensors, strict=True):
        assert Form.of(got) == Form.of(tensor)
        assert torch.equal(as_integers(got), as_integers(tensor))
        assert got.untyped_storage().nbytes() == tensor.nbytes
    assert sent.recipe.data(received)[3] == [(40, 128, 256, 1), (72, 128, 256, 1)]
    inputs, outputs = blocks.slot_rows("cpu", 2)
    assert inputs[1].any() and not inputs[0].any() and not outputs.any()


def test_flattening_does_not_keep_a_tensor_alive():
    gc.disable()
    try:
        tensor = weakref.ref(flatten([{"a": torch.zeros(1)}])[1][0])
        assert tensor() is None
    finally:
        gc.enable()
