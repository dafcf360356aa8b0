import gc
import json
import os
import weakref

import pytest
import torch

import reference
import task
from harness.transport.blocks import Blocks
from harness.transport.channel import MESSAGE_LIMIT_BYTES, BadMessage, Channel
from harness.transport.layout import Layout, forms_of, raw_bytes
from harness.transport.tree import flatten, unflatten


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
    layout = Layout.around(forms_of(data), forms_of(reference.group_gemm(data)), "cpu")
    layout = Layout.from_json(json.loads(json.dumps(layout.to_json())))
    blocks = Blocks(layout, {"cpu": torch.zeros(2 * layout.slot_bytes["cpu"], dtype=torch.uint8)})
    sent = flatten(data)[1]
    blocks.write_inputs(1, sent)

    received = [blocks.tensor_at(place, 1) for place in layout.inputs]
    for got, tensor in zip(received, sent, strict=True):
        assert (got.dtype, got.shape, got.stride()) == (tensor.dtype, tensor.shape, tensor.stride())
        assert torch.equal(raw_bytes(got), raw_bytes(tensor))
        assert got.untyped_storage().nbytes() == tensor.nbytes
    assert unflatten(layout.data, received)[3] == [(40, 128, 256, 1), (72, 128, 256, 1)]
    inputs, outputs = blocks.halves("cpu", 2)
    assert inputs[1].any() and not inputs[0].any() and not outputs.any()


def test_flattening_does_not_keep_a_tensor_alive():
    gc.disable()
    try:
        tensor = weakref.ref(flatten([{"a": torch.zeros(1)}])[1][0])
        assert tensor() is None
    finally:
        gc.enable()
