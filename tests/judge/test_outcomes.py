"""A wrong entry is tried at every shape, and told what the wrong ones have in common."""

import io

import pytest
from rich.console import Console

from harness.views.result import show_run
from tests.problems import task_code
from tests.support import assert_verdict, cpu_only, entry

SHAPES = {"tests": [{"n": n} for n in (256, 1024, 1536, 3072)], "benchmarks": [{"n": 2048}, {"n": 4096}]}


@pytest.fixture
def judge(own_task):
    judge = own_task(task_code("rand(8, n)", "data * 2"), **SHAPES)
    return lambda body: judge(entry(f"n = data.shape[1]\n{body}"))


def outcomes(run):
    return [outcome.verdict for outcome in run.shapes]


def test_a_tile_that_does_not_fit_shows_as_a_pattern(judge):
    run = judge("return data * (3 if n % 1024 else 2)")
    assert_verdict(
        run, "wrong", "at test shape n=256", "wherever n is not a multiple of 1024", "--shape n=2048"
    )
    assert outcomes(run) == ["wrong", "passed", "wrong", "passed", "passed", "passed"] and not run.benchmarks
    show_run(console := Console(file=io.StringIO(), width=80), run, None)
    assert "right    n=1024  n=3072  n=2048*  n=4096*" in console.file.getvalue()


@cpu_only
@pytest.mark.parametrize(
    ("wrong_if", "remark"),
    [("n > 2000", "It is wrong wherever n is over 1536."), ("n in (1024, 4096)", None)],
)
def test_only_a_plain_pattern_is_named(judge, wrong_if, remark):
    run = judge(f"return data * (3 if {wrong_if} else 2)")
    assert [line for line in run.reason.splitlines() if line.startswith("It is")] == [*filter(None, [remark])]


@cpu_only
def test_a_later_crash_ends_the_run_and_leaves_the_first_verdict(judge):
    run = judge("if n == 1536: os.abort()\nreturn data * (3 if n == 1024 else 2)")
    assert_verdict(run, "wrong", "at test shape n=1024")
    assert outcomes(run) == ["passed", "wrong", "crashed", None, None, None]
    right, wrong, crashed = run.to_json()["shapes"][:3]
    assert right == {
        "stage": "test",
        "shape": {"n": 256},
        "verdict": "passed",
        "reason": "",
        "errors": None,
        "cause": "",
    }
    assert (wrong["cause"], crashed["cause"]) == ("values", "exited")
    assert "elements" in wrong["reason"] and crashed["reason"].startswith("it was killed by SIGABRT")


@cpu_only
@pytest.mark.parametrize("hanging_call", [1, 2])
def test_a_later_hang_is_not_waited_for(judge, monkeypatch, hanging_call):
    monkeypatch.setattr("harness.launch.budget._AFTER_WRONG_S", 2)
    counting = "globals().setdefault('sizes', []).append(n)"
    hanging = f"if sizes.count(1536) == {hanging_call}: time.sleep(600)"
    run = judge(f"{counting}\n{hanging}\nreturn data * (3 if n == 256 else 2)")
    assert_verdict(run, "wrong", "at test shape n=256")
    assert outcomes(run) == ["wrong", "passed", "timeout", None, None, None]
    assert "longer than 2 s" in run.shapes[2].reason and "after a wrong shape" in run.shapes[2].reason


@cpu_only
def test_a_run_that_passes_or_raises_has_its_shapes_too(judge):
    assert outcomes(judge("return data * 2")) == ["passed"] * 6
    run = judge("return data * 2 if n < 1024 else 1 / 0")
    assert [(it.verdict, it.reason) for it in run.shapes[1:3]] == [
        ("crashed", "ZeroDivisionError: division by zero"),
        (None, ""),
    ]


def test_an_entry_that_unpacks_another_tasks_tuple_is_told_of_that_task(cpu):
    run = cpu.run(entry("a, b1, b2, sfa, sfb1, sfb2, _, _, _, c = data"), mode="test")
    assert_verdict(run, "crashed", "If it is for nvfp4_dual_gemm, say so with TASK=")
