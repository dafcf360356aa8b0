import pytest

from harness.common.errors import UsageError
from harness.model.shape import read_shape
from harness.model.task import shape_label


def test_every_shape_reads_back_from_its_label(competition):
    for task in competition.tasks.values():
        for shape in (*task.shapes["cuda"].tests, *task.shapes["cuda"].benchmarks):
            assert read_shape(shape_label(shape), task, "cuda") == shape


@pytest.mark.parametrize("text", ["m=96,128,g=2", "m=[96, 128]; g = 2,", "g=2 m=(96,128)"])
def test_what_is_left_out_is_the_first_benchmarks(competition, text):
    shape = read_shape(text, competition.task("nvfp4_group_gemm"), "cuda")
    assert shape == {"m": [96, 128], "n": 4096, "k": 7168, "g": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "name=value"),
        ("256", "name=value"),
        ("q=1", "no size `q`"),
        ("m=100", "divide by 128"),
        ("l=0", "above zero"),
        ("l=two", "whole number"),
        ("l=1,2", "one value"),
        ("l=nan", "whole number"),
    ],
)
def test_a_mistake_is_named(competition, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_shape(text, competition.task("nvfp4_gemv"), "cuda")
