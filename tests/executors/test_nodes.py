"""Which node of a cluster builds an entry and which judges it, with stand-ins for the nodes."""

import random
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.common.errors import JudgeLost, NeedsQuietHost
from harness.executors import placement
from harness.executors.builds_ahead import Builder
from harness.executors.executor import Executor
from harness.executors.work import Work
from harness.launch.compile_only import BuildTarget
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.support import wait_for

WAIT_S = 60
NAMES = [f"entry{number}" for number in range(30)]


class Node:
    """A machine with one GPU. It stands for both its judges, and for its builds."""

    model = "card"
    kind = "cuda"
    cautions = ()
    at_once = 2
    leaves_cores = True

    def __init__(self, host, has_cores=True):
        self.host = host
        self.has_cores = has_cores
        self.is_lost = False
        self.judge_count = 0
        self.built = []
        self.judged = []
        self.building = set()
        self.while_building = lambda name: None
        self.while_judging = lambda name, options: None

    def start(self):
        self.judge_count += 1
        return self

    def build(self, submission, options, target):
        self._require_alive()
        self.building.add(submission.name)
        self.while_building(submission.name)
        self.building.remove(submission.name)
        self.built.append(submission.name)
        return False

    def call(self, method, arguments, patience_s, progress):
        if method != "judge":
            return BuildTarget(None)
        submission, options = arguments
        self.while_judging(submission.name, options)
        self._require_alive()
        self.judged.append(submission.name)
        return submission.name

    def is_alive(self):
        return not self.is_lost

    def precompile(self, task, target):
        self._require_alive()

    def close(self):
        pass

    def _require_alive(self):
        if self.is_lost:
            raise JudgeLost("its node died")


@pytest.fixture(params=["a batch", "a batch in order", "a server"])
def judge_all(request, competition):
    """Judges `NAMES` on some nodes, and asserts that each gets one answer."""

    def judge(*nodes):
        source = "import cpp_extension"
        submissions = [submission_from_text(source, competition, None, name, "") for name in NAMES]
        waiting = [Work(id, submission, Options()) for id, submission in enumerate(submissions)]
        take = lambda: waiting.pop(0) if waiting else None  # noqa: E731
        build_hosts = {node.host: node for node in nodes if node.has_cores}
        builder = Builder(lambda host, gpu_judges: build_hosts.get(host))
        places = lambda: {node.host: node.start for node in nodes if not node.is_lost}  # noqa: E731
        answers = []
        with closing(Executor(places, None, lambda event: None, builder)) as executor:
            if request.param == "a server":
                schedule = executor.schedule(take, (), True, lambda most: waiting[:most])
            else:
                schedule = executor.schedule(take, submissions, request.param == "a batch in order")
            deadline = time.monotonic() + WAIT_S
            while len(answers) < len(NAMES):
                assert time.monotonic() < deadline, f"only these were judged: {answers}"
                work, outcome = executor.step(schedule) or (None, None)
                if isinstance(outcome, JudgeLost):
                    schedule.put_back(work)
                elif work:
                    answers.append(outcome)
        assert sorted(answers) == sorted(NAMES)

    judge.is_in_order = request.param == "a batch in order"
    return judge


def take_a_while(*nodes, seed=0):
    draw = random.Random(seed).random
    for node in nodes:
        node.while_building = lambda name: time.sleep(0.02 * draw())
        node.while_judging = lambda name, options: time.sleep(0.02 * draw())


@pytest.mark.parametrize("seed", range(3))
def test_every_node_builds_and_an_entry_is_judged_where_it_was_built(judge_all, monkeypatch, seed):
    monkeypatch.setattr(placement, "time", SimpleNamespace(monotonic=lambda: 0))  # so that no wait is long
    nodes = Node("a"), Node("b"), Node("c")
    take_a_while(*nodes, seed=seed)
    judge_all(*nodes)
    for node in nodes:
        assert node.built
        assert set(node.built) <= set(node.judged)
        assert node.judge_count == (1 if judge_all.is_in_order else 2)


def test_a_node_with_no_cores_to_spare_has_one_judge_and_waits_for_no_build(judge_all):
    large = Node("large")
    small = Node("small", has_cores=False)
    small_has_judged = threading.Event()
    if not judge_all.is_in_order:
        large.while_building = lambda name: small_has_judged.wait(WAIT_S)
    were_busy = []
    small.while_judging = lambda name, options: (
        were_busy.append(options.host_is_busy),
        small_has_judged.set(),
    )
    judge_all(large, small)
    assert small.judged
    assert not small.built
    assert not any(were_busy)
    assert small.judge_count == 1


def test_entries_that_hang_on_one_node_hold_up_no_other(judge_all):
    stuck = Node("stuck")
    free = Node("free")
    take_a_while(stuck, free)
    hanging = []

    def hang(name, options):
        hanging.append(name)
        wait_for(lambda: len(free.judged) + len(hanging) == len(NAMES), WAIT_S)

    stuck.while_judging = hang
    judge_all(stuck, free)
    assert len(stuck.judged) <= 2


def test_a_node_with_nothing_to_do_takes_over_anothers_backlog(judge_all):
    slow = Node("slow")
    slow.at_once = len(NAMES)
    slow.while_judging = lambda name, options: time.sleep(0.1)
    quick = Node("quick")
    judge_all(slow, quick)
    assert set(quick.judged) & set(slow.built)


def test_what_a_lost_node_had_built_is_judged_elsewhere_and_the_rest_is_built_there(judge_all):
    kept = Node("kept")
    lost = Node("lost")
    take_a_while(kept, lost)
    lost.while_judging = lambda name, options: setattr(lost, "is_lost", True)
    judge_all(kept, lost)
    assert not lost.judged
    assert set(NAMES[-5:]) <= set(kept.built)


def test_a_run_that_needs_a_quiet_host_has_no_build_beside_it(judge_all):
    nodes = Node("a"), Node("b")
    take_a_while(*nodes)
    builds_beside = []

    def judge(name, options):
        if name != "entry3":
            return
        if options.host_is_busy:
            raise NeedsQuietHost
        time.sleep(0.05)
        builds_beside.append([name for node in nodes for name in node.building])

    for node in nodes:
        node.while_judging = judge
    judge_all(*nodes)
    assert builds_beside == [[]]
