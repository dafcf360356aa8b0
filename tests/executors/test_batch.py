"""What a batch builds and judges, and when, with stand-ins for the judges and the builds."""

import pickle
import threading
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.cli.run import _in_given_order
from harness.common.errors import GaveUp, JudgeLost, NeedsQuietHost, NeedsWholeDevice
from harness.executors import build_host, request
from harness.executors.builds_ahead import Builder
from harness.executors.executor import Executor
from harness.executors.work import Work
from harness.launch.compile_only import BuildTarget
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.support import outcomes_on

WAIT_S = 60


class Machine:
    """One device. An entry whose name starts with `b` builds ahead."""

    host = ""
    model = "card"
    cautions = ()

    def __init__(self, competition, monkeypatch):
        self.competition, self.kind, self.judge_count = competition, "cuda", 0
        self.closed_count = 0
        self.validated = []
        self.while_validating = lambda: None
        self.happened, self.calls = defaultdict(threading.Event), []
        self.while_building, self.while_judging, self.options = {}, {}, {}
        monkeypatch.setattr(build_host.os, "sched_getaffinity", lambda _: range(16))
        monkeypatch.setattr(build_host, "ForkServer", lambda cores: self)
        monkeypatch.setattr(build_host, "compile_only", self.build)
        monkeypatch.setattr(build_host, "precompile_bindings", lambda *_, **__: None)

    def until(self, event):
        assert self.happened[event].wait(WAIT_S), event

    def build(self, launcher, submission, *_):
        self.while_building.get(submission.name, lambda: None)()
        self.happened[f"built {submission.name}"].set()
        return SimpleNamespace(import_has_failed=submission.name == "broken")

    def start(self):
        self.judge_count += 1
        return self

    def call(self, method, arguments, patience_s, progress):
        if method == "judge":
            (name, busy), building = (arguments[0].name, arguments[1].host_is_busy), self.builder.running
            assert busy or not building
            self.calls.append((name, busy))
            self.options[name] = arguments[1]
            self.while_judging.get(name, lambda *_: None)(busy, progress)
            self.happened[f"judged {name}"].set()
            return arguments[0].source.partition("\n")[0]
        if method == "complete":
            return f"{arguments[2]}, completed on a {'busy' if arguments[1].host_is_busy else 'quiet'} host"
        if method == "validate":
            self.validated.append(arguments[0].name)
            self.happened["validated"].set()
            self.while_validating()
        return BuildTarget(None)

    def is_alive(self):
        return True

    def close(self):
        self.closed_count += 1

    def run(self, *versions, in_order=False, at_once=2):
        with closing(self.executor(at_once)) as executor:
            return [*outcomes_on(executor, self.submissions(versions), in_order)]

    def serve(self, *versions):
        """Judge them as a server would, which does not know how many will come."""
        waiting = [Work(id, it, Options()) for id, it in enumerate(self.submissions(versions))]
        outcomes = []
        with closing(self.executor(2)) as executor:
            take = lambda: waiting.pop(0) if waiting else None  # noqa: E731
            schedule = executor.schedule(take, (), True, lambda most: waiting[:most])
            while len(outcomes) < len(versions):
                ended = executor.step(schedule)
                outcomes += ended[1:] if ended else []
            assert [*executor.subjects()] == ["here"]
        return outcomes

    def submissions(self, versions):
        """A version is a name, with anything after a dot."""
        sources = [f"{it}\nimport cpp_extension" if it[0] == "b" else it for it in versions]
        return [
            submission_from_text(s, self.competition, None, s.split()[0].split(".")[0], "") for s in sources
        ]

    def executor(self, at_once):
        self.builder = Builder(build_host.on_this_machine(self.competition, (), at_once))
        return Executor({"here": self.start}.copy, None, lambda event: None, self.builder)


@pytest.fixture
def machine(competition, monkeypatch):
    return Machine(competition, monkeypatch)


def test_a_slow_build_holds_up_no_other_entry(machine):
    others = [f"b{number}" for number in range(20)]
    machine.while_building["b_slow"] = lambda: [
        machine.until(f"judged {name}") for name in [*others, "plain"]
    ]
    results = machine.run("b_slow", *others, "plain")
    assert results[-1] == "b_slow" and sorted(results[:-1]) == sorted([*others, "plain"])
    assert all(busy for name, busy in machine.calls if name != "b_slow")


def test_in_order_an_entry_is_still_judged_while_later_ones_build(machine):
    machine.while_building = {
        "b1": lambda: machine.until("built b2"),
        "b3": lambda: machine.until("judged b2"),
    }
    assert machine.run("b1", "b2", "b3", in_order=True) == ["b1", "b2", "b3"]


def test_the_versions_of_an_entry_keep_their_order(machine):
    machine.while_building["b"] = lambda: machine.until("judged plain")
    assert machine.run("b.1", "b.2", "b.1", "plain") == ["plain", "b.1", "b.2", "b.1"]


@pytest.mark.parametrize("in_order", [False, True])
def test_a_time_that_depends_on_the_host_is_taken_again_with_no_build_running(machine, in_order):
    def judge(busy, progress):
        machine.happened["tried"].set()
        if busy:
            raise NeedsQuietHost

    builders = [f"b{number}" for number in range(20)]
    machine.while_judging["syncs"], machine.while_building["b0"] = judge, lambda: machine.until("tried")
    assert sorted(machine.run("syncs", *builders, in_order=in_order)) == sorted(["syncs", *builders])
    assert [busy for name, busy in machine.calls if name == "syncs"] == [True, False]


def test_an_entry_is_not_judged_again_if_only_its_reference_needs_a_quiet_host(machine):
    def judge(busy, progress):
        error = NeedsQuietHost()
        error.judged = "its run"
        raise pickle.loads(pickle.dumps(error))

    machine.while_judging["rnn"] = judge
    assert "its run, completed on a quiet host" in machine.run("rnn", "b1", "b2")
    assert [name for name, _ in machine.calls].count("rnn") == 1


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_task_is_validated_once_while_its_entries_are_built(machine, is_lost):
    def validate():
        if is_lost:
            raise JudgeLost("the task's code faulted")

    machine.while_validating = validate
    machine.while_building = dict.fromkeys(("b1", "b2", "b3"), lambda: machine.until("validated"))
    assert sorted(machine.run("b1", "b2", "b3")) == ["b1", "b2", "b3"]
    assert machine.validated == ["nvfp4_gemv"]


def test_on_a_cpu_nothing_is_judged_beside_a_build(machine):
    machine.kind, names = "cpu", [f"b{number}" for number in range(30)]
    assert sorted(machine.run(*names)) == sorted(names)
    assert {busy for _, busy in machine.calls} == {False} and not machine.validated


def test_builds_run_only_so_far_ahead(machine):
    def judge(*_):
        machine.until("built b1")
        assert not machine.happened["built b12"].wait(0.2)

    machine.while_judging["plain"] = judge
    assert len(machine.run("plain", *(f"b{number}" for number in range(20)))) == 21


def test_others_are_judged_while_an_autotuner_compiles(machine, monkeypatch):
    monkeypatch.setattr(request, "_LONG_COMPILING_S", 0)
    machine.while_judging["triton"] = lambda _, progress: (
        progress("compiling gemv"),
        machine.until("judged z"),
    )
    assert machine.run("triton", "y", "z")[0] == "y"
    assert machine.calls == [("triton", True), ("y", True), ("z", True)] and machine.judge_count == 2


@pytest.mark.parametrize(
    ("kind", "options"), [("cpu", {}), ("cuda", {"at_once": 1}), ("cuda", {"in_order": True})]
)
def test_there_is_no_second_judge_on_a_cpu_or_for_one_at_a_time(machine, monkeypatch, kind, options):
    monkeypatch.setattr(request, "_LONG_COMPILING_S", 0)
    machine.kind = kind
    machine.while_judging["triton"] = lambda _, progress: (progress("compiling"), threading.Event().wait(0.2))
    assert machine.run("triton", "y", **options) == ["triton", "y"] and machine.judge_count == 1


def test_a_run_that_needs_a_quiet_host_gets_no_company_while_it_compiles(machine, monkeypatch):
    def judge(busy, progress):
        if busy:
            raise NeedsQuietHost
        progress("compiling")
        threading.Event().wait(0.2)

    monkeypatch.setattr(request, "_LONG_COMPILING_S", 0)
    machine.while_judging["triton"] = judge
    assert machine.run("triton", "y") == ["triton", "y"] and machine.judge_count == 1


def test_in_a_long_batch_a_second_judge_gets_the_next_entry_while_the_first_has_the_device(machine):
    names = [f"plain{number}" for number in range(12)]
    machine.while_judging["plain0"] = lambda *_: machine.until("judged plain1")
    assert sorted(machine.run(*names)) == sorted(names)
    assert machine.judge_count == 2
    assert machine.options["plain0"].lends_device


def test_a_short_batch_has_one_judge(machine):
    assert len(machine.run(*(f"plain{number}" for number in range(11)))) == 11
    assert machine.judge_count == 1
    assert not any(busy for _, busy in machine.calls)


def test_a_short_batch_uses_a_second_judge_that_an_earlier_one_started(machine):
    machine.while_judging["plain0"] = lambda *_: machine.until("judged plain1")
    machine.while_judging["x"] = lambda *_: machine.until("judged y")
    with closing(machine.executor(2)) as executor:
        for names in ([f"plain{number}" for number in range(12)], ["x", "y"], ["single"]):
            assert sorted(outcomes_on(executor, machine.submissions(names), False)) == sorted(names)
    assert machine.judge_count == 2
    assert not machine.options["single"].host_is_busy


def test_a_run_that_needs_a_quiet_host_has_the_device_to_itself_in_a_long_batch(machine):
    running = set()

    def judge(name):
        def judging(busy, progress):
            if busy and name == "plain3":
                raise NeedsQuietHost
            running.add(name)
            threading.Event().wait(0.02)
            company[name] = running - {name}
            running.remove(name)

        return judging

    company = {}
    names = [f"plain{number}" for number in range(16)]
    machine.while_judging = {name: judge(name) for name in names}
    assert sorted(machine.run(*names)) == sorted(names)
    assert company["plain3"] == set()
    assert any(company.values())


def test_a_run_that_lacked_memory_is_repeated_with_no_second_judge_on_the_device(machine):
    def judge(busy, progress):
        if busy:
            machine.until("judged plain1")
            raise NeedsWholeDevice
        closed_before.append(machine.closed_count)

    closed_before = []
    names = [f"plain{number}" for number in range(16)]
    machine.while_judging["plain0"] = judge
    assert sorted(machine.run(*names)) == sorted(names)
    assert closed_before == [1]


def test_a_server_builds_no_more_at_once_for_precompiling(machine, monkeypatch):
    running = []
    monkeypatch.setattr(build_host, "precompile_bindings", lambda *_, **__: threading.Event().wait(0.3))
    names = [f"b{number}" for number in range(10)]
    machine.while_judging["b0"] = lambda _, progress: [progress("step") for _ in range(5)]
    for name in names:
        machine.while_building[name] = lambda: running.append(
            threading.Event().wait(0.1) or machine.builder.running
        )
    assert sorted(machine.serve(*names)) == sorted(names)
    assert max(running) <= machine.builder.at_once + 1


@pytest.mark.parametrize(("count", "judges"), [(3, 1), (20, 2)])
def test_a_servers_backlog_gets_a_second_judge_and_no_entry_lends_the_device_to_a_rival(
    machine, count, judges
):
    names = [f"plain{number}" for number in range(count)]
    if judges == 2:
        machine.while_judging["plain0"] = lambda *_: machine.until("judged plain1")
    assert sorted(machine.serve(*names)) == sorted(names)
    assert machine.judge_count == judges
    assert all(options.lends_device != options.host_is_busy for options in machine.options.values())


def test_a_run_is_told_that_its_entry_could_not_be_imported(machine):
    machine.run("broken", "b")
    assert machine.options["broken"].import_has_failed
    assert not machine.options["b"].import_has_failed


def test_only_the_time_between_compiling_and_the_next_step_counts(monkeypatch):
    now, waiting = [0], request.Request("", "judge", (), 1)
    monkeypatch.setattr(request.time, "monotonic", lambda: now[0])
    for step, seconds, is_long in [
        ("compiling a", 3, False),
        ("compiled a", 60, False),
        ("compiling b", 3, True),
    ]:
        waiting.note_step(step)
        now[0] += seconds
        assert waiting.compiles_for_long is is_long


def test_json_lines_keep_the_order_of_the_arguments_and_none_is_lost_to_an_error():
    def ending(names):
        yield from (SimpleNamespace(run=SimpleNamespace(version=(name, "hash"))) for name in names)
        raise GaveUp

    given, shown = [SimpleNamespace(row=(name,), sha256="hash") for name in "abacd"], []
    with pytest.raises(GaveUp):
        shown.extend(it.run.version[0] for it in _in_given_order(ending("bdaa"), given))
    assert shown == [*"abad"]
