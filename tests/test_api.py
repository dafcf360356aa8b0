import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from benchmarks.common import with_this_checkout
from harness.common.errors import JudgeLost
from harness.executors.process import JudgeProcess
from harness.store import scratch
from tests.support import RIGHT, ROOT, entry


@pytest.fixture(scope="module")
def judge(private_folders):
    with harness.Judge("nvfp4_gemm", device="cpu") as judge:
        yield judge


def test_any_source_gets_a_verdict_from_any_thread(judge):
    sources = {
        f"```python\n{RIGHT}```": "passed",
        entry("print('hello'); return data[-1]"): "wrong",
        "Here is your kernel! \ud800": "build-error",
        "": "build-error",
        entry("os._exit(0)"): "crashed",
    }
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda source: judge.run(source, mode="test"), sources))
    assert [f"{run.verdict}" for run in runs] == list(sources.values())
    assert len({run.submission for run in runs}) == len(runs)
    assert {(run.task, run.device) for run in runs} == {("nvfp4_gemm", judge.device)}
    assert judge.log(runs[1]) == "hello\n" * 2 * len(runs[1].shapes)  # a call, and a guarded one
    assert isinstance(runs[0], harness.Run)


@pytest.mark.parametrize(
    "wrong", [{"task": "x"}, {"mode": "x"}, {"shape": "q=1"}, {"shape": {"m": 128}}, {"timeout_s": 0}]
)
def test_a_wrong_call_is_a_usage_error(judge, wrong):
    with pytest.raises(harness.UsageError):
        judge.run(RIGHT, **wrong)


def test_many_sources_are_read_as_needed_and_a_loop_over_them_may_judge_too(judge):
    first = [{"source": "x =", "name": "mine", "task": "nvfp4_gemv"}, entry("os._exit(0)")]
    runs = judge.run_many(itertools.chain(first, itertools.repeat("")), mode="test", author="model")
    run = next(runs)
    assert (run.verdict, run.row) == ("build-error", ("nvfp4_gemv", "model", "mine"))
    assert judge.run(RIGHT, mode="test").verdict == "passed"
    assert [run.verdict for run in itertools.islice(runs, 20)] == ["crashed", *["build-error"] * 19]


@pytest.mark.parametrize("sources", [RIGHT, None, [3], [{"code": RIGHT}], [{"name": "x"}]])
def test_a_wrong_call_with_many_sources_is_a_usage_error(judge, sources):
    with pytest.raises(harness.UsageError):
        list(judge.run_many(sources))


def test_a_description_has_all_that_an_entry_needs_and_no_other_task(judge):
    text = judge.describe()
    for part in (
        "# nvfp4_gemm",
        "custom_kernel(data)",
        "`data[0]` (a): float4_e2m1fn_x2",
        "rtol=",
        judge.device,
    ):
        assert part in text
    code = re.search(r"```python\n(.*)```", text, re.DOTALL)[1]
    assert "def " in code and "silu" not in code
    assert "silu" in judge.describe("nvfp4_dual_gemm")


def test_feedback_is_short_and_says_what_to_mend(judge):
    wrong, crashed = judge.run_many(
        [entry("return data[-1]"), entry("raise ValueError('\\x1b[2J' + 'long ' * 9999 + 'end')")],
        mode="test",
    )
    assert "--seed" in wrong.reason and "--seed" not in wrong.feedback()
    assert wrong.feedback().startswith("wrong: at test shape") and "Mend the computation" in wrong.feedback()
    assert len(text := crashed.feedback()) <= 2000 and "\x1b" not in text and "long end" in text


def test_with_no_out_the_oldest_runs_are_dropped(judge, monkeypatch):
    monkeypatch.setattr(scratch, "KEPT_BYTES", 0)
    next(unfinished := judge.run_many(["", "x = 1", RIGHT], mode="test"))
    runs = [judge.run(f"print({number})", mode="test") for number in range(3)]
    assert [judge.log(run) for run in runs] == ["", "1\n", "2\n"]
    assert len(list(judge._session._store.folder.glob("results-*"))) == 2
    assert [run.verdict for run in unfinished] == ["build-error", "passed"]


def test_runs_stay_in_order_when_a_judge_is_lost_and_a_batch_that_is_left_is_published(tmp_path, monkeypatch):
    call, losses = JudgeProcess.call, {"b": 1, "d": 3}

    def unlucky(self, method, arguments, *others):
        if method == "judge" and losses.get(name := arguments[0].name):
            losses[name] -= 1
            raise JudgeLost("by the test")
        return call(self, method, arguments, *others)

    monkeypatch.setattr(JudgeProcess, "call", unlucky)
    with harness.Judge(device="cpu", out=tmp_path) as judge, pytest.warns(UserWarning, match="Lost"):
        runs = judge.run_many({"source": "", "name": name} for name in "abcde")
        assert [run.submission for run in itertools.islice(runs, 3)] == ["a", "b", "c"]
        with pytest.raises(harness.MachineError, match="gave up d"):
            next(runs)
        (tmp_path / "leaderboard.csv").unlink()
        next(left := judge.run_many(["", ""]))
    assert left and (tmp_path / "leaderboard.csv").exists()


def test_it_outlives_its_process_and_publishes(tmp_path):
    with harness.Judge(device="cpu", out=tmp_path) as judge:
        for process in judge._session.calls._executor._judges.values():
            process.close()
        run = judge.run(RIGHT, name="mine", author="ada")
    assert run.score_us > 0 and "mine,ada" in (tmp_path / "leaderboard.csv").read_text()
    with pytest.raises(harness.UsageError, match="closed"):
        judge.run(RIGHT)


@pytest.mark.parametrize("_", ["auto", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("page", "verdicts"), [("python.md", ["passed", "wrong"]), ("researcher.md", ["wrong", "passed"])]
)
def test_the_manuals_examples_run_without_torch_in_the_caller(_, page, verdicts, tmp_path):
    manual = (ROOT / "docs" / page).read_text()
    example = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    program = f"{example}\nimport sys; assert 'torch' not in sys.modules"
    options = {"cwd": tmp_path, "env": with_this_checkout(), "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", program], **options)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^(passed|wrong)(?::| [\dN])", done.stdout, re.MULTILINE) == verdicts
