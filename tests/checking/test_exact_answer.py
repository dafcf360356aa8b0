"""On a task with a tolerance, no entry is blamed for the reference's inexactness."""

from tests.problems import task_code
from tests.support import assert_verdict, entry

VARIANCE = task_code("rand(n, 256) + 100", "(data * data).mean(1) - data.mean(1) ** 2")
EXACT = "return data.double().var(1, correction=0).float()"
TIGHT = {"rtol": 1e-4, "atol": 1e-5}


def test_an_exact_entry_passes_and_a_wrong_one_is_told_how_far_off_it_is(own_task):
    judge = own_task(VARIANCE, tolerance=TIGHT)
    run = judge(entry(EXACT), mode="test")
    assert (run.verdict, run.original_verdict, run.cause) == ("passed", "wrong", "")
    wrong = judge(entry(f"{EXACT} * 1.05"), mode="test")
    assert_verdict(wrong, "wrong", "times the reference's own")
    assert wrong.cause == "values"


def test_one_small_element_that_is_off_is_not_called_a_large_error(own_task):
    judge = own_task(task_code("rand(n) * 100", "torch.cat([data, data[:1] * 0]).half()"), tolerance=TIGHT)
    run = judge(entry("return torch.cat([data, data[:1] * 0 + 0.001]).half()"), mode="test")
    assert_verdict(run, "wrong", "On average it is as accurate as the reference")
    assert "times the reference's own" not in run.reason


def test_a_tasks_own_check_stays_the_authority(own_task):
    check = "\nclose = lambda data, output: torch.allclose(output, answer(data), rtol=1e-4)"
    run = own_task(VARIANCE + check, check="close", tolerance=None)(entry(EXACT), mode="test")
    assert (run.verdict, run.cause) == ("wrong", "task-check")


def test_an_exact_reference_leaves_the_tolerance_as_it_is(own_task):
    judge = own_task(task_code("rand(n) + 9", "data * 2"), tolerance=TIGHT)
    assert_verdict(judge(entry("return data * 2.0001"), mode="test"), "passed")
    assert_verdict(judge(entry("return data * 2.0004"), mode="test"), "wrong")
