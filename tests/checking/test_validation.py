"""A bad task is the task's fault."""

import pytest

from harness.checking.validation import forget
from harness.model.job import Options
from tests.problems import task_code, write_task
from tests.support import RIGHT, assert_verdict, cpu_only, entry, in_folder, json_lines

pytestmark = cpu_only
HONEST = "custom_kernel = lambda data: data * 2"
CHECK = "close = lambda data, output: (torch.allclose(output, answer(data)), 'they differ')"


@pytest.mark.parametrize(
    ("code", "keys", "phrases"),
    [
        (
            task_code("rand(n)", "data * 2 + 0 * (data * 999).exp()", CHECK),
            {"check": "close"},
            ["fails `close`"],
        ),
        (
            task_code("rand(n)", "data * 2 + (n := len(data)) * 0 + (n == 8) * torch.rand(n)"),
            {},
            ["n=8", "called again"],
        ),
        (task_code("rand(n)", "data + torch.rand(1)"), {}, ["`answer` in reference.py", "called again"]),
        (task_code("rand(n)", "1 / 0"), {}, ["ZeroDivisionError", "task.py, line 10"]),
        (task_code("rand(n)", "__import__('sys').exit(0)"), {}, ["SystemExit"]),
        (task_code("rand(n)", "data * 2"), {"updates": ["data[3]"]}, ["`updates` names data[3]"]),
        (task_code("rand(n)", "data * 2"), {"tolerance_for": {"result[1]": {}}}, ["`tolerance_for` names"]),
        (task_code("rand(n)", "data * torch.nan"), {}, ["nothing but NaN"]),
        (
            task_code("rand(n)", "0", "close = lambda *_: typo"),
            {"check": "close", "reference": None},
            ["NameError"],
        ),
    ],
    ids=[
        "NaN",
        "random at a test shape",
        "random",
        "raises",
        "exits",
        "updates",
        "tolerance_for",
        "only NaN",
        "a typo",
    ],
)
def test_a_broken_task_is_a_harness_error_that_names_it(own_task, bench, code, keys, phrases):
    assert_verdict(own_task(code, **keys)(HONEST), "harness-error", "the task t", *phrases)


@pytest.mark.alone
@pytest.mark.parametrize("hang", ["time.sleep(999)", "[x for x in iter(int, 1) if x]"])
def test_the_tasks_code_has_a_time_limit_and_the_outcome_is_kept(own_task, bench, monkeypatch, hang):
    monkeypatch.setattr("harness.checking.task_functions._SHORTEST_LIMIT_S", 0)
    judge = own_task(task_code("rand(n)", hang, "import time"), limits={"run_s": 1})
    assert_verdict(judge(HONEST), "harness-error", "time limit of 1 s", "task.py, line 10")
    assert_verdict(judge(HONEST), "harness-error", "found earlier")
    forget(judge.task)
    assert "found earlier" not in judge(HONEST).reason


@pytest.mark.alone
@pytest.mark.slow
def test_task_code_that_cannot_be_interrupted_ends_its_judge_and_is_named(tmp_path, bench):
    blocked = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]), time.sleep(999)"
    write_task(tmp_path, task_code("rand(n)", blocked, "import signal, time"), limits={"run_s": 1})
    (tmp_path / "mine.py").write_text(HONEST)
    [run] = json_lines(in_folder(tmp_path, "run", "mine.py", "--device=cpu", "--json"))
    assert run["verdict"] == "harness-error" and "was stopped in task.py, line 10" in run["reason"]


@pytest.mark.parametrize(
    ("inputs", "answer", "lazy"),
    [
        ("rand(n)", "data * 1e-9", "data * 0"),
        ("torch.rand(n, device=device)", "data.relu()", "data * 1"),
        ("rand(n), rand(n) + 9", "data[1] + 1e-3 * data[0]", "data[1] * 1"),
    ],
)
def test_a_lazy_entry_that_the_tolerance_would_pass_is_stopped(own_task, bench, inputs, answer, lazy):
    judge = own_task(task_code(inputs, answer))
    right = judge(RIGHT, mode="test")
    assert (right.verdict, right.warnings) == ("passed", ())
    assert_verdict(judge(entry(f"return {lazy}"), mode="test"), "wrong")


@pytest.mark.parametrize(
    ("answer", "keys", "lazy"),
    [
        ("data * 0", {}, "returns zeros"),
        ("data.softmax(0).sum()", {}, "repeats its previous answer"),
        ("data * 1e-9", {"check": "close", "tolerance": None}, "returns zeros"),
    ],
)
def test_a_task_that_nothing_can_strengthen_is_weak(own_task, bench, answer, keys, lazy):
    run = own_task(task_code("rand(n)", answer, CHECK), **keys)(RIGHT, mode="test")
    assert_verdict(run, "passed")
    assert f"weak task: an entry that {lazy} passes at n=64" in run.warnings


def test_a_task_that_forgot_its_updates_is_told_how_to_mend_it(own_task, bench):
    code = task_code("rand(n), rand(n)", "data[1].add_(data[0]).size(0) and None")
    run = own_task(code)(entry("return None"))
    assert_verdict(run, "harness-error", "an entry that does nothing passes", 'add `updates: ["data[1]"]`')
    assert (run.cause, run.rankable) == ("broken-task", False)
    mended = own_task(code, updates=["data[1]"])
    assert_verdict(mended(entry("return None"), mode="test"), "wrong")
    assert_verdict(mended(RIGHT, mode="test"), "passed")


def test_a_task_is_validated_once(own_task, bench, capsys):
    judge = own_task(task_code("print('made') or rand(n)", "data * 2"))
    counts = [
        (judge(entry("return data * 2"), mode="test"), capsys.readouterr().err.count("made"))[1]
        for _ in range(3)
    ]
    assert counts[0] > counts[1] == counts[2]


def test_a_weak_task_ranks_nobody_and_every_view_says_why(tmp_path, bench):
    write_task(tmp_path, task_code("rand(n)", "data * 0"))
    (tmp_path / "mine.py").write_text(RIGHT)
    for verb in (["run", "mine.py", "--device=cpu"], ["leaderboard"], ["show"]):
        assert "task: an entry that returns zeros passes" in in_folder(tmp_path, *verb).stdout
    in_folder(tmp_path, "report")
    assert "ranks nobody" in (tmp_path / "report.html").read_text()
    assert "mine" not in (tmp_path / "leaderboard.csv").read_text()


def test_a_limit_of_centuries_is_as_good_as_none(own_task, bench):
    judge = own_task(task_code("rand(n)", "data * 2"), limits={"run_s": 1e10, "build_s": 1e10})
    assert_verdict(judge(HONEST, mode="test"), "passed")


def test_a_task_that_was_validated_ahead_is_not_validated_in_its_run(own_task, bench):
    judge = own_task(task_code("rand(n)", "data * 2 + 0 * 7"))
    steps = []
    judge.bench.judge.validate(judge.task, Options(), steps.append)
    assert any(step.startswith("validating") for step in steps)
    run = judge(HONEST, mode="test")
    assert_verdict(run, "passed")
    assert "validation" not in run.phases_s


def test_a_task_that_fails_when_it_is_validated_ahead_fails_its_run(own_task, bench):
    judge = own_task(task_code("rand(n)", "data // (1 // 0)"))
    judge.bench.judge.validate(judge.task, Options(), lambda step: None)
    assert_verdict(judge(HONEST), "harness-error", "ZeroDivisionError")
