"""`--ssh`, through a real sshd."""

import json
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

import harness
from tests.executors.sshd import SSHD, running_sshd
from tests.problems import task_code, write_task
from tests.support import RIGHT, entry, installed, running_with, wait_for

pytestmark = pytest.mark.skipif(not SSHD, reason="no sshd")
# The command line, on a machine that has no torch and is not Linux.
LAPTOP = """
import sys, filelock, psutil, rich.console
sys.modules["torch"] = None
from harness.common import machine
machine.platform_problem = lambda: "this is macOS"
from harness.cli.main import main
sys.exit(main())
"""


@pytest.fixture
def sshd(tmp_path, monkeypatch):
    (folder := tmp_path / "ssh").mkdir()
    with running_sshd(folder) as (process, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield psutil.Process(process.pid)
        wait_for(
            lambda: not psutil.Process(process.pid).children() and not list(folder.glob("tmp/kernelrank-*"))
        )


@pytest.fixture
def laptop(sshd, tmp_path):
    folder = write_task(tmp_path / "work", task_code("rand(n)", "data + 1"))

    def start(*arguments):
        options = installed(folder)[1]
        command = [sys.executable, "-c", LAPTOP, *arguments, "--ssh=gpu-box"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def run(*arguments, code=0):
        with start(*arguments) as process:
            said = process.communicate()[0]
        assert process.returncode == code and "Traceback" not in said, said
        return said

    run.start = start
    run.folder = folder
    return run


@pytest.mark.slow
def test_a_laptop_without_torch_goes_through_the_days_verbs(laptop):
    assert "float32" in laptop("tasks", "t", "--device=cpu")
    laptop("new", "mine")
    assert "passed mine" in laptop("run", "mine", "--device=cpu")
    assert "Nothing was compiled" in laptop("check", "mine", code=1)
    assert "aten::add" in laptop("profile", "mine", "--device=cpu")
    [trace] = laptop.folder.glob("results/profiles/*.trace.json")
    assert json.loads(trace.read_text())["traceEvents"]
    assert "B is" in laptop("compare", "mine", "mine@1", "--rounds=2", "--device=cpu")
    for verb in (["show", "mine"], ["history", "mine"], ["leaderboard"]):
        assert "mine" in laptop(*verb)


@pytest.mark.slow
def test_a_sweep_from_a_laptop(laptop):
    (laptop.folder / "mine.py").write_text(entry("return data + STEP", "STEP = 2"))
    said = laptop("sweep", "mine.py", "--set=STEP=1,2", "--device=cpu", "--json")
    assert json.loads(said.splitlines()[-1])["best"] == {"STEP": 1}


def test_a_connection_that_is_cut_loses_no_run_and_leaves_no_process(laptop):
    marker = uuid.uuid4().hex
    (laptop.folder / "slow.py").write_text(entry("return data + 1", f"os.system('sleep 3; echo {marker}')"))
    with laptop.start("run", "slow.py", "--mode=test", "--device=cpu") as process:
        first = wait_for(lambda: running_with(marker))
        [ssh] = psutil.Process(process.pid).children()
        ssh.kill()
        said = process.communicate()[0]
    assert "its judge was lost" in said and "passed slow" in said
    assert len((laptop.folder / "results" / "runs.jsonl").read_text().splitlines()) == 1
    assert not any(it.is_running() for it in first) and not running_with(marker)


def test_a_python_there_that_lacks_a_package_is_named(laptop, monkeypatch):
    monkeypatch.setenv("KERNELRANK_SSH_PYTHON", f"{sys.executable} -I -S")
    assert "Install kernelrank there" in laptop("tasks", "t", code=3)


def test_a_host_that_refuses_is_named_in_sshs_words(sshd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(harness.MachineError, match="Connection refused"):
            harness.Judge(ssh=f"ssh://127.0.0.1:{closed.getsockname()[1]}")


def test_a_judge_in_python(sshd):
    with harness.Judge(ssh="gpu-box", device="cpu") as judge:
        run = judge.run(f"print('hello')\n{RIGHT}", mode="test")
        assert (run.verdict, judge.log(run)) == ("passed", "hello\n")
    with pytest.raises(harness.UsageError, match="not a host"):
        harness.Judge(ssh="-oProxyCommand=true")
