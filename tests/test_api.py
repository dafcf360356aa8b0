import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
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
    assert judge.log(runs[1]) == "hello\n" * len(runs[1].shapes) and isinstance(runs[0], harness.Run)


@pytest.mark.parametrize(
    "wrong", [{"task": "x"}, {"mode": "x"}, {"shape": "q=1"}, {"shape": {"m": 128}}, {"timeout_s": 0}]
)
def test_a_wrong_call_is_a_usage_error(judge, wrong):
    with pytest.raises(harness.UsageError):
        judge.run(RIGHT, **wrong)


def test_it_outlives_its_process_and_publishes(tmp_path):
    with harness.Judge(device="cpu", out=tmp_path) as judge:
        judge._service.executor.close()
        run = judge.run(RIGHT, name="mine", author="ada")
    assert run.score_us > 0 and (run.disturbed or "mine,ada" in (tmp_path / "leaderboard.csv").read_text())
    with pytest.raises(harness.UsageError, match="closed"):
        judge.run(RIGHT)


@pytest.mark.parametrize("_", ["auto", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_manuals_example_runs_without_torch_in_the_caller(_):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1]
    program = f"{example}\nimport sys; assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[:2]] == ["passed", "wrong"]
