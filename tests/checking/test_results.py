"""Results of every kind, on tasks other than ours."""

import pytest
import torch

from harness.checking import cases
from harness.checking.compare import compare
from harness.model.task import Tolerance
from harness.tools.doctor.tasks import check_values
from harness.transport.forms import as_integers, packed_copy
from tests.problems import task_code
from tests.support import IN_ROUND, RIGHT, assert_verdict, cpu_only, entry

EVERY_DTYPE = sorted(
    {
        it
        for it in vars(torch).values()
        if isinstance(it, torch.dtype) and "qu" not in str(it) and "qi" not in str(it)
    },
    key=str,
)


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_every_dtype_can_be_copied_and_compared(device, dtype):
    wanted = torch.ones(4, 3 * dtype.itemsize, dtype=torch.uint8, device=device).view(dtype).T
    got = packed_copy(wanted)
    assert compare("it", got, wanted, Tolerance()) is None
    got.T.view(torch.uint8)[2, -1] = 0
    assert "1 of " in compare("it", got, wanted, Tolerance()).text
    assert not torch.equal(as_integers(got.T.view(torch.uint8)), wanted.T.view(torch.uint8))


def fp4(*codes):
    return torch.tensor(codes, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)


@pytest.mark.parametrize(
    ("got", "wanted", "text"),
    [
        (fp4(0x21, 0xF3), fp4(0x21, 0x73), "is [3]: got -6, expected 6"),
        (fp4(0x80), fp4(0x08), None),
        (torch.tensor([2**60 + 1]), torch.tensor([2**60]), f"got {2**60 + 1}, expected {2**60}"),
        (
            torch.tensor([2**64 - 1], dtype=torch.uint64),
            torch.tensor([0], dtype=torch.uint64),
            str(2**64 - 1),
        ),
        (torch.tensor([True]), torch.tensor([False]), "got True, expected False"),
        (torch.tensor([torch.inf]), torch.tensor([-torch.inf]), "got inf, expected -inf"),
        (torch.tensor([1e30]), torch.tensor([torch.inf]), "expected inf"),
        (torch.tensor([0.0]), torch.tensor([torch.nan]), "may be the task's fault"),
        (torch.tensor([torch.nan, -torch.inf, 1]), torch.tensor([torch.nan, -torch.inf, 1]), None),
        (torch.empty(0, 3), torch.empty(0, 3), None),
        (10**30 + 1, 10**30, f"is {10**30 + 1}; expected {10**30}"),
        (float("nan"), float("nan"), None),
        (1e300, float("inf"), "expected inf"),
    ],
)
def test_values_are_compared_and_printed_as_what_they_are(got, wanted, text):
    is_float = isinstance(wanted, float) or (torch.is_tensor(wanted) and wanted.is_floating_point())
    problem = compare("it", got, wanted, Tolerance(0.001, 0.001, 0.001) if is_float else Tolerance())
    assert text in problem.text if text else problem is None


@pytest.mark.parametrize(
    "answer",
    [
        "(data * 40).to(torch.int8).view(torch.float4_e2m1fn_x2), data.to(torch.float8_e4m3fn)",
        "data.masked_fill(data < 0, -torch.inf), data.log()",
        "data[data > 0], (data > 1).nonzero()",
        "{'big': 7 ** int(9000 + 99 * data[0, 0]), 'z': complex(data[0, 1], 1), 'n': data.cpu().numpy()}",
    ],
    ids=["packed", "not finite", "sizes from values", "plain values"],
)
def test_the_reference_is_ranked_and_an_old_answer_is_wrong(own_task, answer):
    judge = own_task(task_code("rand(8, n)", answer))
    run = judge(RIGHT)
    assert_verdict(run, "passed")
    assert run.score_us and not run.warnings
    assert_verdict(judge(entry("old.append(ref_kernel(data))\nreturn old[0]", "old = []")), "wrong", "call 2")


@cpu_only
def test_indices_are_exact_unless_the_task_says_otherwise_for_that_output(own_task):
    code, keys = task_code("rand(8, n)", "data.topk(4)"), {"benchmarks": [{"n": 16384}]}
    off_by_one = entry("values, at = data.topk(4)\nreturn values, at + (at > 2000)")
    assert_verdict(own_task(code, **keys)(off_by_one, mode="test"), "wrong", "of the result[1] are wrong")
    lenient = own_task(code, tolerance_for={"result[1]": {"atol": 1}}, **keys)
    assert_verdict(lenient(off_by_one, mode="test"), "passed")
    assert_verdict(lenient(entry("values, at = data.topk(4)\nreturn values + 0.5, at")), "wrong", "result[0]")


@cpu_only
def test_an_atol_of_one_on_a_result_of_integers_alone_is_meant_for_them(own_task):
    judge = own_task(task_code("rand(n)", "(data * 30).round().char()"), tolerance={"atol": 1})
    assert_verdict(judge(entry("return (data * 30).char()"), mode="test"), "passed")


@cpu_only
@pytest.mark.parametrize("reference", ["answer", None])
def test_a_check_of_the_tasks_own_accepts_any_order_of_ties(own_task, reference):
    check = """
    def is_top(data, output):
        values, at = output
        distinct = at.sort().values.diff().all()
        return bool(distinct) and values.equal(data.topk(6).values) and data[at].equal(values), "not the top"
    """
    code = task_code("rand(n).round()", "data.topk(6)", check)
    judge = own_task(code, check="is_top", tolerance=None, reference=reference)
    backwards = "values, at = data.flip(0).sort(descending=True, stable=True)\nreturn values[:6], {} - at[:6]"
    run = judge(entry(backwards.format("len(data) - 1")).replace("; from reference import ref_kernel", ""))
    assert_verdict(run, "passed")
    assert run.score_us and not run.warnings
    assert_verdict(judge("custom_kernel = lambda data: data.topk(6, largest=False)"), "wrong", "not the top")


@cpu_only
@pytest.mark.parametrize("write", ["data[0].data.add_(data[1])", "data[0].numpy().__iadd__(data[1].numpy())"])
@pytest.mark.parametrize("large_bytes", [0, 1 << 30], ids=["large", "small"])
def test_a_reference_that_writes_in_place_is_noticed_however_it_does(
    own_task, write, large_bytes, monkeypatch
):
    monkeypatch.setattr(cases, "_LARGE_BYTES", large_bytes)
    judge = own_task(task_code("rand(n), rand(n)", f"({write}, data[0])[1]"), writable=["data[0]"])
    assert_verdict(judge(entry("return data[0] + data[1]")), "passed")
    assert_verdict(judge(entry("return data[0]")), "wrong")


@pytest.mark.parametrize("write", ["data.mul_(2)", "data.data.mul_(2)"])
def test_a_reference_that_writes_to_large_inputs_only_now_and_then(own_task, monkeypatch, write):
    monkeypatch.setattr(cases, "_LARGE_BYTES", 0)
    answer = f"(calls.append(1), {write} if len(calls) % 3 == 0 else data * 2)[1]"
    judge = own_task(
        task_code("rand(n + 1), rand(0), rand(1)", f"(lambda data: {answer})(data[0])", "calls = []")
    )
    assert_verdict(judge(entry("return data[0] * 2")), "passed")


@pytest.mark.parametrize("shape", [(1000,), (3, 50, 7), (6, 6, 6, 6)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.int64, torch.complex64], ids=str)
def test_a_large_tensor_is_compared_in_pieces_to_the_same_effect(device, shape, dtype, monkeypatch):
    draw = torch.Generator().manual_seed(0)
    wanted = (100 * torch.rand(shape, generator=draw) + 20).to(device, dtype)
    some = (torch.rand(shape, generator=draw) < 0.01).to(device)
    tolerance = Tolerance() if dtype is torch.int64 else Tolerance(0.01, 0.01, 0.01)
    results = [wanted, wanted.masked_fill(some, 0), wanted + 9 * some]
    whole = [compare("it", got, wanted, tolerance) for got in results]
    monkeypatch.setattr("harness.checking.compare._PIECE_ELEMENTS", 40)
    assert [compare("it", got, wanted, tolerance) for got in results] == whole
    assert whole[0] is None and "all of them are zero" in whole[1].text and whole[2].maps


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_the_quick_check_draws_the_line_where_doubles_do(device, dtype):
    wanted, tolerance = (
        torch.tensor([[3.0], [-1000.0], [0.0]], device=device).to(dtype),
        Tolerance(0.01, 0.02),
    )
    allowed = tolerance.atol + tolerance.rtol * wanted.double().abs()
    for share in (0.9, 0.9989, 0.99999, 1.00001, 1.0011, 1.1, torch.inf, torch.nan):
        for got, right, limit in zip((wanted + share * allowed).to(dtype), wanted, allowed, strict=True):
            is_right = bool((got.double() - right.double()).abs() <= limit)
            assert (compare("it", got, right, tolerance) is None) is is_right


def test_an_update_in_place_is_part_of_the_result_if_the_task_says_so(own_task, bench):
    code, skips = task_code("rand(n), rand(n)", "data[1].add_(data[0]) * 2"), entry("return sum(data) * 2")
    judge = own_task(code, updates=["data[1]"])
    assert_verdict(judge(RIGHT), "passed")
    assert_verdict(judge(skips), "wrong", "elements of data[1] are wrong")
    assert [check.status for check in check_values(judge.task, bench.judge.device)] == ["ok"]
    [warning] = check_values(own_task(code, writable=["data[1]"]).task, bench.judge.device)
    assert warning.status == "warn" and 'updates: ["data[1]"]' in warning.detail


@cpu_only
def test_an_update_that_is_skipped_only_in_rounds_is_wrong(own_task):
    judge = own_task(task_code("[rand(n)]", "data[0].mul_(2).size(0) and None"), updates=["data[0]"])
    assert_verdict(judge(entry("return data[0].mul_(2)")), "passed")
    lazy = entry(f"if not {IN_ROUND}:\n    data[0].mul_(2)")
    assert_verdict(judge(lazy), "wrong", "in a round", "data[0]")


def test_our_tasks_accept_a_wider_float_and_mark_it(bench):
    wider = entry("return ref_kernel(data).float()")
    run = bench.run(wider, "nvfp4_gemm")
    assert_verdict(run, "passed")
    assert run.wider_dtype and run.score_us and run.full_range
    assert not bench.run(RIGHT, "nvfp4_gemm", mode="test").wider_dtype
    for change in ({"strict": True}, {"wider_dtype": False}):
        assert_verdict(bench.run(wider, change=change), "wrong", "dtype float32; expected float16")
    assert_verdict(bench.run(entry("return ref_kernel(data).float() + 1")), "wrong", "are wrong")


@cpu_only
@pytest.mark.parametrize(
    ("inputs", "update", "skipped"),
    [
        ("[rand(n).numpy()]", "data[0].__imul__(2)", "data[0] are wrong"),
        ("[rand(n), 1]", "data.pop()", "data[1] is there"),
    ],
)
def test_an_update_of_an_array_or_a_list_counts(own_task, inputs, update, skipped):
    judge = own_task(task_code(inputs, f"({update}, None)[1]"), updates=["data"])
    assert_verdict(judge(RIGHT, mode="test"), "passed")
    assert_verdict(judge(entry("pass")), "wrong", skipped)


@cpu_only
def test_the_fields_of_an_object_are_compared_by_name(own_task):
    top = "import dataclasses, enum\nBounds = dataclasses.make_dataclass('Bounds', ['low', 'high'])\n"
    top += "Kind = enum.Enum('Kind', {'A': 'a'}, type=str)"
    code = task_code("rand(n)", "Bounds(data - 1, data + 1), Kind.A", top)
    judge = own_task(code, tolerance_for={"result[0].low": {"atol": 0.5}})
    returns = "return __import__('types').SimpleNamespace(high=data + {}, low=data - {}), 'a'"
    assert_verdict(judge(entry(returns.format(1, 1.2)), mode="test"), "passed")
    assert_verdict(judge(entry(returns.format(1.2, 1))), "wrong", "result[0].high")


@cpu_only
def test_many_columns_of_one_matrix_take_the_room_of_one(own_task):
    judge = own_task(task_code("rand(n, 1024)", "(data * 2).unbind(1)"), benchmarks=[{"n": 4096}])
    assert_verdict(judge(RIGHT, mode="test"), "passed")
