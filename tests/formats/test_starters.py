import dataclasses

import pytest

from harness.formats.starters import LANGUAGES, starter
from tests.support import TASKS, assert_verdict


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_starter_passes_or_says_that_it_needs_a_gpu(bench, task, language):
    submission = bench.submission(starter(bench.competition.task(task), language), None, f"in_{language}")
    assert submission.task.name == task
    run = bench.run_submission(submission, mode="test")
    if bench.kind == "cpu" and language != "pytorch":
        assert submission.wants_gpu and run.verdict == "unsupported"
    else:
        assert_verdict(run, "passed")
        assert run.full_range and not run.emulated


def test_a_task_without_starters_has_one_from_its_reference(cpu, tmp_path):
    bare = dataclasses.replace(cpu.competition.default_task, root=tmp_path)
    assert_verdict(cpu.run(starter(bare, "pytorch"), mode="test"), "passed")
