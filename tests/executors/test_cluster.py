import importlib.util
import json
import subprocess
import sys
import tempfile

import pytest

from tests.problems import QR_ENTRY, write_problem
from tests.support import in_folder, installed

# Its own processes too, so that all of Ray ends with the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def can_isolate():
    try:
        return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="no Ray")
@pytest.mark.skipif(not can_isolate(), reason="no network namespaces")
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
    with tempfile.TemporaryDirectory() as scratch:  # a short path, for Ray's sockets
        cluster = [*ISOLATED, sys.executable, "-m", "tests.executors.two_nodes", scratch, way]
        done = subprocess.run([*cluster, *command], capture_output=True, **options)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and "its judge was lost" in done.stderr
    records = [*map(json.loads, (tmp_path / "results" / "runs.jsonl").read_text().splitlines())]
    assert sorted((run["submission"], run["verdict"]) for run in records) == [
        (name, "passed") for name in names
    ]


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
