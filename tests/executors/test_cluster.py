import importlib.util
import json
import subprocess
import sys
import tempfile

import pytest

from tests.cuda_entries import needs_compiler
from tests.problems import QR_ENTRY, write_problem
from tests.support import in_folder, installed

# Its own processes too, so that all of Ray ends with the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def can_isolate():
    try:
        return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


needs_ray = pytest.mark.skipif(
    not (importlib.util.find_spec("ray") and can_isolate()), reason="no Ray, or no network namespaces"
)


def on_two_nodes(way, command, options, loses_a_judge=True):
    """Run a command that is to succeed, even if it loses a judge."""
    with tempfile.TemporaryDirectory() as scratch:  # a short path, for Ray's sockets
        cluster = [*ISOLATED, sys.executable, "-m", "tests.executors.two_nodes", scratch, way]
        done = subprocess.run([*cluster, *command], capture_output=True, **options)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert ("its judge was lost" in done.stderr) == loses_a_judge
    return done


@needs_ray
@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.parametrize(("verb", "way"), [("run", "node"), ("run", "client"), ("serve", "node")])
def test_a_node_is_killed_and_each_entry_is_recorded_once(tmp_path, verb, way):
    write_problem(tmp_path / "qr")
    names = [f"entry{number}" for number in range(5)]
    (tmp_path / "slow.py").write_text("import time; open('judging', 'w'); time.sleep(1)\n")
    for name in names:
        # Each differs, since a server would record copies under the name of the first.
        (tmp_path / f"{name}.py").write_text(f"import slow\n# {name}\n" + QR_ENTRY.format("q, r"))
    command, options = installed(tmp_path, "run", "entry*.py", "--task=qr", "--device=cpu")
    if verb == "serve":
        command = [sys.executable, "-m", "tests.server.on_a_cluster", *command[-2:]]
    on_two_nodes(way, command, options)
    records = [*map(json.loads, (tmp_path / "results" / "runs.jsonl").read_text().splitlines())]
    assert sorted((run["submission"], run["verdict"]) for run in records) == [
        (name, "passed") for name in names
    ]


# The command, with each node taken for one that has a GPU and cores to spare. It counts its judges.
AS_IF_WITH_GPUS = """
from harness.cli.main import main
from harness.executors.builds_ahead import Builder
from harness.executors.cluster_actors import RayBuildHost
from harness.executors.executor import Executor
from harness.executors.placement import Placement
Placement._is_overdue = lambda *_: False  # or it would depend on the machine's speed
add_hosts, close = Builder.add_hosts, Executor.close
Builder.add_hosts = lambda builder, judges: add_hosts(builder, dict.fromkeys(judges, 1))
RayBuildHost.leaves_cores = property(lambda host: True, lambda host, value: None)
Executor.close = lambda executor: (print(len(executor._judges), "judges"), close(executor))
raise SystemExit(main())
"""
BUILDS = """
import os, time
from torch.utils.cpp_extension import load_inline
load_inline("nothing", "int number = {};", no_implicit_headers=True, is_python_module=False)
if "TORCHDYNAMO_DISABLE" not in os.environ:  # as it is in a build ahead
    open({!r}, "w")
    time.sleep(1)
"""


@needs_ray
@needs_compiler
@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.parametrize(("way", "loses_a_node"), [("node", False), ("client", False), ("node", True)])
def test_nodes_build_ahead_and_have_second_judges(tmp_path, way, loses_a_node):
    write_problem(tmp_path / "qr")
    names = [f"entry{number:02}" for number in range(14)]
    for number, name in enumerate(names):
        top = BUILDS.format(number, "judging" if loses_a_node else "unwatched")
        (tmp_path / f"{name}.py").write_text(top + QR_ENTRY.format("q, r"))
    arguments = ["run", "entry*.py", "--task=qr", "--device=cpu", "--mode=test", "--jobs=2"]
    command = [sys.executable, "-c", AS_IF_WITH_GPUS, *arguments]
    done = on_two_nodes(way, command, installed(tmp_path)[1], loses_a_node)
    records = [*map(json.loads, (tmp_path / "results" / "runs.jsonl").read_text().splitlines())]
    assert sorted((run["submission"], run["verdict"]) for run in records) == [(it, "passed") for it in names]
    if not loses_a_node:
        assert "4 judges" in done.stdout
        assert not any("compiling" in run["phases_s"] for run in records)


LOSING_ITS_BUILDS = """
import sys
from harness.common.errors import JudgeLost
from harness.executors.cluster import _connect
from harness.executors.cluster_actors import RayBuildHost
from harness.formats.competition import bundled_root, read_competition
ray = _connect(sys.argv[1].removeprefix("--ray="))
host = RayBuildHost(ray, ray.nodes()[0]["NodeID"], read_competition(bundled_root()), [], 2, 1)
ray.kill(host._actor._current)
while True:
    try:
        host._perform("__repr__")
    except JudgeLost:
        break
print(host._perform("__repr__"))
host.close()
"""


@needs_ray
@pytest.mark.alone
@pytest.mark.slow
def test_a_nodes_builds_go_on_after_their_process_is_killed(tmp_path):
    done = on_two_nodes("node", [sys.executable, "-c", LOSING_ITS_BUILDS], installed(tmp_path)[1], False)
    assert "LocalBuildHost" in done.stdout


IN_PYTHON = """
import sys, harness
address = sys.argv[1].removeprefix("--ray=")
slow = "import time; open('judging', 'w'); time.sleep(1)\\n" + open("entry.py").read()
with harness.Judge("qr", device="cpu", ray=address) as judge:
    print(*(run.verdict.value for run in judge.run_many([f"{slow}# {at}" for at in range(4)] + ["wrong("])))
"""


@needs_ray
@pytest.mark.alone
@pytest.mark.slow
def test_a_judge_in_python_answers_each_call_though_a_node_is_killed(tmp_path):
    write_problem(tmp_path / "qr")
    (tmp_path / "entry.py").write_text(QR_ENTRY.format("q, r"))
    done = on_two_nodes("node", [sys.executable, "-c", IN_PYTHON], installed(tmp_path)[1])
    assert "passed passed passed passed build-error" in done.stdout


@pytest.mark.parametrize("verb", [["run", "baseline"], ["rerank"], ["watch"]])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ray=local"], "give HOST:PORT"),
        (["--ray=auto", "--device=cuda:1"], "Ray hands out"),
        (["--model=x"], "--ray"),
    ],
)
def test_a_wrong_call_starts_nothing(tmp_path, verb, flags, cause):
    done = in_folder(tmp_path, *verb, *flags)
    assert done.returncode == 2 and cause in done.stderr
