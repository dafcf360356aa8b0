import json
import os
import signal
import threading
from contextlib import closing

import pytest

from harness.common.errors import JudgeLost, MachineError, UsageError
from harness.executors.build_host import nowhere
from harness.executors.builds_ahead import Builder
from harness.executors.cluster import places_on
from harness.executors.executor import Executor
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.support import RIGHT, in_folder, json_lines, outcomes_on


class FakeJudge:
    cautions = ()
    host = ""
    kind = "cuda"

    def __init__(self, model, work):
        self.model, self._work, self._alive = model, work, True

    def call(self, method, arguments, patience_s, progress):
        try:
            return self._work(int(arguments[0].name))
        except JudgeLost:
            self.close()
            raise

    def is_alive(self):
        return self._alive

    def close(self):
        self._alive = False


@pytest.fixture
def results(competition):
    def run(places, count, model=None):
        submissions = [submission_from_text("x", competition, None, str(at), "") for at in range(count)]
        with closing(Executor(places, model, lambda event: None, Builder(nowhere))) as executor:
            yield from outcomes_on(executor, submissions, True)

    return run


def test_every_judge_works_at_once_and_on_one_thing(results):
    meeting = threading.Barrier(3, timeout=60)
    places = {name: lambda: FakeJudge("card", lambda item: (meeting.wait(), item)[1]) for name in "abc"}
    assert sorted(results(places.copy, 9)) == [*range(9)]


def test_a_judge_that_is_lost_is_replaced_for_the_rest(results):
    def work(item):
        if item == 2:
            raise JudgeLost("lost")
        return item

    done = results({"a": lambda: FakeJudge("card", work)}.copy, 5)
    assert [*map(str, done)] == ["0", "1", "lost", "3", "4"]


def test_it_ends_when_no_place_is_left(results):
    def work(item):
        places.clear()
        raise JudgeLost("its node died")

    places = {"a": lambda: FakeJudge("card", work)}
    with pytest.raises(MachineError, match="no device is left"):
        [*results(places.copy, 2)]


def test_a_batch_is_for_one_model(results):
    places = {model: lambda m=model: FakeJudge(m, lambda item: m) for model in ("NVIDIA H100", "NVIDIA A100")}
    assert [*results(places.copy, 4, "h100")] == ["NVIDIA H100"] * 4
    for wanted in (None, "B200"):
        with pytest.raises(UsageError, match="NVIDIA A100, NVIDIA H100; choose with --model"):
            [*results(places.copy, 0, wanted)]


@pytest.mark.parametrize(("how", "cause"), [(signal.SIGKILL, "ended"), (signal.SIGSTOP, "no progress")])
@pytest.mark.slow
def test_a_real_judge_that_dies_or_hangs_is_replaced(service, monkeypatch, how, cause):
    [judge] = service.executor._judges.values()
    call = judge.call

    def interrupted(method, arguments, patience_s, progress):
        os.kill(judge._process.pid, how)
        return call(method, arguments, 1, progress)

    monkeypatch.setattr(judge, "call", interrupted)
    submission = submission_from_text(RIGHT, service.competition, None, None, "")
    [recorded] = service.judge([submission], Options("test"))
    assert recorded.run.verdict == "passed" and cause in service.notes[0]
    assert len(service.store.index.runs()) == 1


def test_a_cluster_has_a_place_for_each_gpu_or_each_node():
    resources = {"head": {}, "two": {"GPU": 2.0, "CPU": 64.0}, "dead": {"GPU": 8.0, "CPU": 8.0}}
    nodes = [
        {"NodeID": name, "NodeManagerHostname": "host", "Alive": name != "dead", "Resources": own}
        for name, own in resources.items()
    ]
    assert [[*places_on(nodes, kind).values()] for kind in ("cuda", "cpu")] == [["two", "two"], ["two"]]


@pytest.mark.gpu
def test_all_local_gpus(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.py").write_text(RIGHT + "import torch.utils.cpp_extension\n")
    runs = json_lines(in_folder(tmp_path, "run", "*.py", "--device=cuda:all", "--mode=test", "--json"))
    assert sorted((run["submission"], run["verdict"], run["device_kind"]) for run in runs) == [
        (name, "passed", "cuda") for name in "abc"
    ]


TUNER = """
import time, torch
started, x = time.monotonic(), torch.ones(8, device="cuda")
import triton, triton.language as tl
@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, 8), N)
while time.monotonic() < started + 16:
    fill[(1,)](x, time.monotonic())
"""


@pytest.mark.gpu
@pytest.mark.alone  # or b and c queue for the GPU behind other tests until a has finished tuning
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 4, reason="too few cores to spare any")
def test_a_second_judge_goes_on_while_an_entry_tunes_itself(tmp_path):
    for name, top in {"a": TUNER, "b": "", "c": ""}.items():
        (tmp_path / f"{name}.py").write_text(RIGHT + top)
    runs = json_lines(in_folder(tmp_path, "run", "*.py", "--device=cuda", "--json"))
    assert [(run["submission"], bool(run["rank"])) for run in runs] == [(name, True) for name in "abc"]
    recorded = (tmp_path / "results" / "runs.jsonl").read_text().splitlines()
    assert json.loads(recorded[-1])["submission"] == "a"


@pytest.mark.gpu
def test_rerank_on_all_local_gpus(tmp_path):
    (tmp_path / "mine.py").write_text(RIGHT)
    [first] = json_lines(in_folder(tmp_path, "run", "mine.py", "--device=cuda", "--json"))
    [again] = json_lines(in_folder(tmp_path, "rerank", "--device=cuda:all", "--rounds=1", "--json"))
    assert (again["sha256"], again["rank"]) == (first["sha256"], 1)
