"""The command line, in processes of its own."""

import csv
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from benchmarks.common import with_this_checkout
from harness.common.locks import device_lock
from tests.support import (
    RIGHT,
    ROOT,
    TASKS,
    command,
    daemon_code,
    entry,
    json_lines,
    kernelrank,
    running_with,
    wait_for,
)


@pytest.mark.slow
def test_a_new_competition_from_first_run_to_board(tmp_path):
    folder = tmp_path / "mine"
    assert kernelrank("init", folder).returncode == 0

    def inside(*arguments):
        environment = with_this_checkout()
        call = [sys.executable, "-m", "harness", *arguments]
        return subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True)

    first = inside("run", "--device", "cpu")
    assert first.returncode == 0, first.stdout + first.stderr
    assert "CPU board" in first.stdout and "cuda_dp4a" in first.stderr
    rows = json_lines(inside("leaderboard", "--json"))
    assert [(row["task"], row["rank"], row["submission"]) for row in rows] == [
        (t, 1, "baseline") for t in sorted(TASKS)
    ]

    for author, source in (("one", RIGHT), ("two", entry("return data[-1]")), ("three", RIGHT)):
        (folder / "submissions" / "nvfp4_gemm" / author).mkdir()
        (folder / "submissions" / "nvfp4_gemm" / author / "submission.py").write_text(
            f"print('noise')\n{source}"
        )
    second = inside("run", "--device", "cpu", "--json")
    runs = json_lines(second)
    assert second.returncode == 1
    assert [(run["author"], run["verdict"]) for run in runs] == [
        ("one", "passed"),
        ("three", "passed"),
        ("two", "wrong"),
    ]
    assert {"id", "submission", "task", "device", "reason", "score_us", "full_range", "emulated"} <= runs[
        0
    ].keys()
    assert runs[0]["rank"] and runs[0]["benchmarks"] and runs[2]["rank"] is None
    with (folder / "leaderboard.csv").open() as file:
        assert {row["author"] for row in csv.DictReader(file) if row["task"] == "nvfp4_gemm"} == {
            "",
            "one",
            "three",
        }
    assert str(tmp_path) not in (folder / "results" / "runs.jsonl").read_text()


@pytest.mark.slow
def test_rerank_interleaves_the_stored_leaders_and_pools_their_runs(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(f"{RIGHT}# {name}\n")
    common = ["--device=cpu", "--json", "--out", tmp_path / "out"]
    first = json_lines(kernelrank("run", tmp_path / "*.py", *common))
    for name in "ab":
        (tmp_path / f"{name}.py").unlink()
    again = json_lines(kernelrank("rerank", "--rounds=2", *common))
    assert "".join(run["submission"] for run in again) in ("abba", "baab")
    assert {(run["sha256"], run["submitted_at"]) for run in again} == {
        (r["sha256"], r["submitted_at"]) for r in first
    }
    rows = json_lines(kernelrank("leaderboard", *common[1:]))
    assert sum(row["runs"] for row in rows) == len(first + again)


def test_make_passes_any_file_name_as_it_is(tmp_path):
    file = tmp_path / "$(shell touch x) `id` 'ядро\" #1.txt"
    file.write_text(f"submission 7\r\n{RIGHT}", encoding="utf-16")
    variables = [f"SUB={file}", f"RESULTS={tmp_path}", f"PYTHON={sys.executable}", "DEVICE=cpu", "MODE=test"]
    done = subprocess.run(["make", "eval", *variables], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"passed {file.stem}" in done.stdout and "nvfp4_gemv (from the default)" in done.stdout
    assert not (ROOT / "x").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "no-such-entry"], "no file, folder or entry"),
        (["run", "baseline", "--task", "nope"], "the tasks are"),
        (["run", "baseline", "--device", "tpu"], "not auto, cpu"),
        (["run", "baseline", "--device", "cuda:99"], "--device cuda:99"),
        (["run", "baseline", "--timeout", "nan"], "above zero"),
        (["run", "baseline", "--out", "/dev/null/x"], "cannot keep results"),
        (["rerank", "--device=cpu"], "no entry is ranked"),
        (["leaderboard", "--task", "nope"], "the tasks are"),
    ],
)
def test_a_wrong_call_exits_2_and_says_why(tmp_path, arguments, message):
    done = kernelrank(arguments[0], "--out", tmp_path, *arguments[1:])
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_judge_leaves_nothing_running(tmp_path, how):
    marker = uuid.uuid4().hex
    (tmp_path / "hang.py").write_text(entry("while True: pass", daemon_code(marker)))
    judge = subprocess.Popen(
        command("run", tmp_path / "hang.py", "--device=cpu", "--out", tmp_path), stderr=subprocess.PIPE
    )
    try:
        wait_for(lambda: running_with(marker))
        family = psutil.Process(judge.pid).children(recursive=True)
    finally:
        judge.send_signal(how)
    assert b"Traceback" not in judge.communicate()[1]
    assert judge.returncode == (130 if how == signal.SIGINT else -how)
    assert len(family) >= 3

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not running_with(marker) and not any(map(is_alive, family)), 20)


def test_a_run_waits_while_another_has_the_device(tmp_path):
    with device_lock("cpu", print):
        arguments = ["run", "nvfp4_gemv/baseline", "--device=cpu", "--out", tmp_path]
        judge = subprocess.Popen(
            command(*arguments), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        )
        assert any("waiting for another run" in line for line in judge.stderr)
        assert not (tmp_path / "leaderboard.csv").exists()
    assert judge.wait() == 0 and (tmp_path / "leaderboard.csv").exists()
