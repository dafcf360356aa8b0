import importlib.util

import pytest

from harness.formats.starters import LANGUAGES, starter
from tests.problems import task_code
from tests.support import TASKS, assert_verdict

ON_A_CPU = ("pytorch", "triton") if importlib.util.find_spec("triton") else ("pytorch",)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_starter_passes_or_says_that_it_needs_a_gpu(bench, task, language, pytestconfig):
    is_long = (bench.kind, language) == ("cpu", "triton") and task != "nvfp4_gemv"
    if is_long and not pytestconfig.getoption("slow"):
        pytest.skip("needs --slow")
    submission = bench.submission(starter(bench.competition.task(task), language), None, f"in_{language}")
    assert submission.task.name == task
    run = bench.run_submission(submission, mode="test")
    if bench.kind == "cpu" and language not in ON_A_CPU:
        assert submission.wants_gpu and run.verdict == "unsupported"
    else:
        assert_verdict(run, "passed")
        assert run.full_range and bool(run.emulated) == (bench.kind == "cpu" and language == "triton")


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_task_of_ones_own_has_starters_from_its_reference(own_task, language):
    judge = own_task(task_code("rand(n, 3)", "{'t': data.mT * 2, 'rest': (data.sum(), data[:0], 7)}"))
    run = judge(starter(judge.task, language), mode="test")
    assert_verdict(run, "unsupported" if judge.bench.kind == "cpu" and language not in ON_A_CPU else "passed")
