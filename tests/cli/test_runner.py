import base64
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.common import with_this_checkout
from harness.cli.runner.evaluator import _Evaluator
from harness.cli.runner.protocol import Exit, RunnerCase, read_cases
from harness.model.job import Options
from tests.problems import HELPERS, QR_ENTRY, write_problem
from tests.support import ROOT

CASES = "n: 5; batch: 2; seed: 1; pivot: false\nn: 8; batch: 1; seed: 2\n"
SECRET = 123456789


def evaluate(tmp_path, mode, source, cases=CASES, under=(), **variables):
    folder = tmp_path / mode
    write_problem(folder)
    shutil.copy(ROOT / "eval.py", folder)
    for name, text in {"submission.py": source, "helpers.py": HELPERS, "cases.txt": cases}.items():
        (folder / name).write_text(text)
    with open(tmp_path / "results", "w+") as results:
        own = {"POPCORN_FD": str(results.fileno()), "POPCORN_SEED": str(SECRET)}
        done = subprocess.run(
            [*under, sys.executable, "eval.py", mode, "cases.txt"],
            cwd=folder,
            env=with_this_checkout() | own | variables,
            pass_fds=[results.fileno()],
            capture_output=True,
            text=True,
        )
        results.seek(0)
        assert "Traceback" not in done.stderr, done.stderr
        return done, [tuple(line.rstrip("\n").split(": ", 1)) for line in results]


def test_each_case_has_its_own_status_and_an_error_stays_on_its_line(tmp_path):
    spy = "import os; print([name for name in os.environ if 'POPCORN' in name])\n"
    fail = "(q, r) if q.shape[-1] == 8 else int('x\\ncheck: pass')"
    done, lines = evaluate(tmp_path, "test", spy + QR_ENTRY.format(fail))
    assert done.returncode == 112 and set(done.stdout.split()) >= {"[]"} and "POPCORN_" not in done.stdout
    keys = [
        "test-count",
        "test.0.spec",
        "test.0.status",
        "test.0.error",
        "test.1.spec",
        "test.1.status",
        "check",
    ]
    assert [key for key, _ in lines] == keys
    said = dict(lines)
    assert (said["test.0.status"], said["test.1.status"], said["check"]) == ("fail", "pass", "fail")
    assert said["test.0.error"].startswith("crashed") and said["test.1.spec"] == "n: 8; batch: 1; seed: 2"


@pytest.mark.parametrize("_", ["auto", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_times_are_in_nanoseconds(tmp_path, _):
    done, lines = evaluate(
        tmp_path, "leaderboard", "import time\n" + QR_ENTRY.format("time.sleep(0.03) or (q, r)")
    )
    assert (done.returncode, lines[0], lines[-1]) == (0, ("benchmark-count", "2"), ("check", "pass")), lines
    runs, mean, best, worst = (
        float(dict(lines)[f"benchmark.1.{key}"]) for key in ("runs", "mean", "best", "worst")
    )
    assert runs >= 1 and 5e6 < best <= mean <= worst


def test_a_profile_is_text_in_their_alphabet(tmp_path):
    done, lines = evaluate(tmp_path, "profile", QR_ENTRY.format("q, r"))
    assert done.returncode == 0
    assert "n=8 batch=1" in base64.b64decode(dict(lines)["benchmark.1.report"], b"+*", validate=True).decode()


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="no Nsight Compute")
def test_their_ncu_finds_the_entrys_kernels_in_its_range(tmp_path):
    ncu = ["ncu", "--clock-control=none", "--nvtx", "--nvtx-include=custom_kernel/", "--launch-count=1"]
    source = "import torch\ndef custom_kernel(data): return torch.erfinv(data['matrix'])"
    done, lines = evaluate(tmp_path, "profile", source, under=[*ncu, "--metrics=launch__grid_size"])
    assert lines[-1] == ("check", "pass") and "erfinv" in done.stdout, done.stdout + done.stderr


def test_the_time_limit_is_left_to_the_runner(tmp_path, monkeypatch):
    (write_problem(tmp_path / "p") / "submission.py").write_text(QR_ENTRY)
    monkeypatch.chdir(tmp_path / "p")
    task = _Evaluator(
        "test", [RunnerCase("n: 1", {"n": 1}, [])], tmp_path / "cases", tmp_path
    )._submission.task
    assert min(Options().limits_s(task)) > 86400


def test_no_descriptor_and_a_bad_case_have_their_own_exits(tmp_path):
    assert evaluate(tmp_path, "test", "", POPCORN_FD="")[0].returncode == 111
    assert evaluate(tmp_path, "benchmark", "", "n = 5")[0].returncode == 113


def test_cases_are_read_with_their_lists_and_their_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("POPCORN_SEED", "10")
    (file := tmp_path / "cases").write_text(
        "m: [96, 128]; n: (1,2); kind: causal; on: True; eps: 1e-5; seed: 3\r\n\n"
    )
    [case] = read_cases(file)
    assert case.shape == {"m": [96, 128], "n": [1, 2], "kind": "causal", "on": True, "eps": 1e-5}
    assert case.seeds == [3 + 13 * 14 // 2, 3] and "POPCORN_SEED" not in os.environ
    for line in ("", "m: [1", "m:", "seed: x", "m: 1 2"):
        file.write_text(line)
        with pytest.raises(Exit) as raised:
            read_cases(file)
        assert raised.value.code == 113


def test_long_errors_do_not_fill_the_runners_pipe(tmp_path):
    cases = "".join(f"n: {n}; batch: 1; seed: 1\n" for n in range(2, 8))
    _, lines = evaluate(
        tmp_path, "test", "def custom_kernel(data): raise ValueError('é' * 9000 + 'the end')", cases
    )
    errors = [text for key, text in lines if key.endswith("error")]
    assert len(errors) == 6 and all(text.endswith("the end") for text in errors)
    assert (tmp_path / "results").stat().st_size <= 30_000
