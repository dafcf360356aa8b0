import threading
from contextlib import closing

import pytest

from harness.errors import MachineError, UsageError
from harness.executors.cluster import seats_on
from harness.executors.executor import Pool, Work
from tests.support import RIGHT, in_folder, json_lines


class Seat:
    kind = "cuda"

    def __init__(self, model, work):
        self.model, self.call = model, lambda method, item: work(item)

    def answers(self):
        return True

    def close(self):
        pass


def results(places, items, wanted=None):
    with closing(Pool(places, wanted, lambda note: None)) as pool:
        pool.gather()
        pool.submit([Work(str(item), "judge", [item]) for item in items])
        return sorted(result for _ in items if (result := pool.next_result()) is not None), pool


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("harness.executors.executor._POLL_S", 0.01)


def test_every_seat_works_at_once_and_on_one_thing():
    meeting = threading.Barrier(3, timeout=60)
    places = {name: lambda: Seat("card", lambda item: (meeting.wait(), item)[1]) for name in "abc"}
    assert results(lambda: places, range(9))[0] == [*range(9)]


def test_work_that_ends_every_seat_is_given_up_and_the_rest_is_done_once():
    def work(item):
        if item == 2:
            raise MachineError("lost")
        return item

    done, pool = results(lambda: {"a": lambda: Seat("card", work)}, range(5))
    assert (done, pool.given_up) == ([0, 1, 3, 4], ["2"])


def test_it_ends_when_no_place_is_left():
    def work(item):
        places.clear()
        raise MachineError("its node died")

    places = {"a": lambda: Seat("card", work)}
    with pytest.raises(MachineError, match="no device is left"):
        results(lambda: dict(places), [1])


def test_a_batch_is_for_one_model():
    places = {model: lambda m=model: Seat(m, lambda item: m) for model in ("NVIDIA H100", "NVIDIA A100")}
    assert results(lambda: places, range(4), "h100")[0] == ["NVIDIA H100"] * 4
    for wanted in (None, "B200"):
        with pytest.raises(UsageError, match="NVIDIA A100, NVIDIA H100; choose with --model"):
            results(lambda: places, [], wanted)


def test_a_cluster_has_a_seat_for_each_gpu_or_each_node():
    resources = {"head": {}, "two": {"GPU": 2.0, "CPU": 64.0}, "dead": {"GPU": 8.0, "CPU": 8.0}}
    nodes = [
        {"NodeID": name, "NodeManagerHostname": "host", "Alive": name != "dead", "Resources": own}
        for name, own in resources.items()
    ]
    assert [[*seats_on(nodes, kind).values()] for kind in ("cuda", "cpu")] == [["two", "two"], ["two"]]


@pytest.mark.gpu
def test_all_local_gpus(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.py").write_text(RIGHT + "import torch.utils.cpp_extension\n")
    runs = json_lines(in_folder(tmp_path, "run", "*.py", "--device=cuda:all", "--mode=test", "--json"))
    assert sorted((run["submission"], run["verdict"], run["device_kind"]) for run in runs) == [
        (name, "passed", "cuda") for name in "abc"
    ]
