import json
import os

import pytest
import torch

import reference
import task
from harness.transport.channel import MESSAGE_LIMIT_BYTES, BadMessage, Channel
from harness.transport.layout import Layout, raw_bytes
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
    layout = Layout.from_json(json.loads(json.dumps(Layout.of(data, reference.group_gemm(data)).to_json())))
    blocks = {"cpu": torch.zeros(2 * layout.slot_bytes["cpu"], dtype=torch.uint8)}
    sent = flatten(data)[1]
    for place, tensor in zip(layout.inputs, sent, strict=True):
        layout.bytes_at(place, blocks, 1).copy_(raw_bytes(tensor))

    received = [layout.tensor_at(place, blocks, 1) for place in layout.inputs]
    for got, tensor in zip(received, sent, strict=True):
        assert (got.dtype, got.shape, got.stride()) == (tensor.dtype, tensor.shape, tensor.stride())
        assert torch.equal(raw_bytes(got), raw_bytes(tensor))
        assert got.untyped_storage().nbytes() == tensor.nbytes
    assert unflatten(layout.data, received)[3] == [(40, 128, 256, 1), (72, 128, 256, 1)]
    assert not blocks["cpu"][: layout.slot_bytes["cpu"]].any()
