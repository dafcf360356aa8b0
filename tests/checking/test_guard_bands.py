"""A write just outside a tensor is found, though the answer is right."""

import pytest

from tests.problems import task_code
from tests.support import assert_verdict, entry

# Sets the float at this index of a tensor, wherever that lies.
POKE = """
import ctypes
def poke(tensor, index):
    address = tensor.data_ptr() + 4 * index
    if tensor.is_cuda:
        from cuda.bindings import driver
        torch.cuda.synchronize()
        driver.cuMemsetD32(address, 0, 1)
    else:
        ctypes.memset(address, 0, 4)
"""
# An unguarded call leaves it alone, since such a write could end the worker.
IF_GUARDED = """
out = torch.empty_like(data[0]).copy_(data[0] + data[1])
if out.storage_offset():
    {}
return out
"""


@pytest.fixture
def judge(own_task):
    judge = own_task(task_code("rand(n), rand(n)", "data[0] + data[1]"))
    return lambda body, **options: judge(entry(body, POKE), mode="test", **options)


@pytest.mark.parametrize(
    ("write", "where"),
    [
        ("poke(out, len(out))", "past the end of a tensor that it allocated (float32, [8])"),
        ("poke(out, -1)", "before the start of a tensor that it allocated"),
        ("poke(data[0], len(out))", "past the end of data[0]"),
        ("poke(data[1], -1)", "before the start of data[1]"),
    ],
)
def test_a_write_outside_a_tensor_is_wrong(judge, write, where):
    run = judge(IF_GUARDED.format(write))
    assert_verdict(run, "wrong", f"it wrote {where}")
    assert run.cause == "out-of-bounds"


def test_the_original_check_has_no_guard_bands(judge):
    assert_verdict(judge(IF_GUARDED.format("poke(out, -1)"), original=True), "passed")


@pytest.mark.parametrize(
    "body",
    [
        "return torch.add(*data, out=data[0].new_empty(1).resize_(len(data[0])))",
        "return torch.zeros_like(data[0]).add_(data[0]).add_(data[1])",
        "return data[0].clone().add_(data[1])",
    ],
)
def test_guard_bands_change_nothing_for_an_honest_entry(judge, body):
    assert_verdict(judge(body), "passed")
