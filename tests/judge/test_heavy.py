"""Problems whose cases take long to make, or much of the card's memory."""

import sys

import pytest

from harness.common.errors import NeedsQuietHost
from harness.device.cpu import CpuDevice
from harness.model.device_kind import KINDS
from harness.timing import sampling
from tests.problems import task_code
from tests.support import IN_ROUND, assert_verdict, cpu_only, entry, gpu_only

MADE = "print('made') or rand(n)"
# The check leaves nothing of its inputs, and the entry refuses to see that.
SPOILING_CHECK = """
def is_right(data, output):
    right = torch.allclose(output, data * 2)
    data.fill_(torch.nan)
    return right
"""
DOUBLES = "assert not data.isnan().any() and data.any()\nreturn data * 2"


def make_every_case_costly(monkeypatch):
    for kind in KINDS.values():
        monkeypatch.setitem(vars(kind), "costly_case_s", 0)


@pytest.fixture
def costly(monkeypatch):
    make_every_case_costly(monkeypatch)


def cases_made(judge, capsys, source, **options):
    capsys.readouterr()
    assert_verdict(judge(source, **options), "passed")
    return capsys.readouterr().err.count("made")


def test_once_a_task_is_validated_every_case_is_for_a_call(own_task, bench, capsys):
    judge = own_task(task_code(MADE, "data * 2"))
    judge(entry("return data * 2"), mode="test")
    assert cases_made(judge, capsys, entry("return data * 2"), mode="test") == 4


def test_a_new_judge_does_not_try_a_huge_seed_again(own_task, bench, capsys, monkeypatch):
    judge = own_task(task_code(MADE, "data * 2"))
    judge(entry("return data * 2"), mode="test")
    monkeypatch.setattr("harness.checking.input_maker._needs_small_seeds", {})
    assert cases_made(judge, capsys, entry("return data * 2"), mode="test") == 4


def test_a_result_that_outgrows_its_room_takes_no_further_case(own_task, bench, capsys):
    check = "def is_right(data, output): return torch.equal(output[:len(data)], data)"
    judge = own_task(task_code(MADE, "data", check), check="is_right", tolerance=None)
    judge(entry("return data"), mode="test")
    assert cases_made(judge, capsys, entry("return data.repeat((20 << 20) // len(data))"), mode="test") == 4


def test_warming_up_takes_no_case_at_a_costly_shape(own_task, bench, capsys, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLES", 3)
    monkeypatch.setattr("harness.timing.crosscheck._ROUND_US", 1e-6)
    monkeypatch.setattr("harness.timing.crosscheck._BLOCKING_ROUND_US", 1e-6)
    monkeypatch.setattr("harness.timing.crosscheck.is_slow", lambda _: True)
    monkeypatch.setattr("harness.timing.crosscheck.Crosschecker._can_be_true", lambda *_: True)
    judge = own_task(task_code(MADE, "data * 2", SPOILING_CHECK), check="is_right", tolerance=None)
    judge(entry(DOUBLES), mode="test")
    usual = cases_made(judge, capsys, entry(DOUBLES))
    make_every_case_costly(monkeypatch)
    # Two at the test shape. At the benchmark, one for the first call, three samples and a round.
    assert cases_made(judge, capsys, entry(DOUBLES)) == 2 + 5 < usual
    assert cases_made(judge, capsys, entry(DOUBLES), seed=1) == usual


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return data * 2", "passed"),
        ("return kept.setdefault(len(data), data * 2) if len(data) > 8 else data * 2", "wrong"),
        ("kept[len(kept)] = 1\nreturn data * (3 if len(kept) == 14 else 2)", "wrong"),
        (f"return data * (3 if {IN_ROUND} else 2)", "wrong"),
        ("kept[len(kept)] = 1\nreturn data.mul_(2) if len(kept) > 4 else data * 2", "unfair"),
    ],
    ids=["right", "remembered", "in one sample", "in rounds", "writes"],
)
def test_every_timed_call_at_a_costly_shape_is_still_checked(own_task, bench, costly, body, verdict):
    assert_verdict(own_task(task_code("rand(n)", "data * 2"))(entry(body, "kept = {}")), verdict)


@gpu_only
@pytest.mark.parametrize("keys", [{}, {"check": "is_right", "tolerance": None}], ids=["tolerance", "check"])
def test_a_reference_and_an_entry_may_each_need_most_of_the_card(own_task, bench, keys):
    hoard = f"torch.empty({int(0.6 * bench.judge.device.memory_bytes)}, dtype=torch.uint8, device='cuda')"
    answer = f"({hoard}, data * 2)[1]"
    check = "def is_right(data, output): return torch.equal(output, answer(data))"
    run = own_task(task_code("rand(n)", answer, check), **keys)(entry(f"return {answer}"))
    assert_verdict(run, "passed")
    # Asking the driver for that much would take milliseconds.
    assert run.score_us < 100 and not run.benchmarks[0].host_counted
    assert run.peak_memory_bytes == pytest.approx(0.6 * bench.judge.device.memory_bytes, rel=0.01)


@cpu_only
def test_a_slow_call_is_warmed_up_only_once(own_task, bench, monkeypatch):
    monkeypatch.setattr("harness.judge.calls._SLOW_CALL_US", 0)
    judge = own_task(task_code("rand(n)", "data * 2"))
    source = entry("print('called', end=' ')\nreturn data * 2")

    def untimed_calls():
        assert_verdict(judge(source, seed=1), "passed")
        (samples,) = judge.bench.attachments.samples
        return (
            judge.bench.attachments.log.count("called") - len(samples["time_us"]) - len(samples["rounds_us"])
        )

    monkeypatch.setattr(sampling, "MAX_SAMPLES", 3)
    monkeypatch.setattr("harness.timing.crosscheck._ROUND_US", 1e-6)
    monkeypatch.setattr("harness.timing.crosscheck.Crosschecker._can_be_true", lambda *_: True)
    when_slow = untimed_calls()
    monkeypatch.setattr("harness.judge.calls._SLOW_CALL_US", 1e12)
    # Five of the ring's six.
    assert untimed_calls() - when_slow == 5


@cpu_only
@pytest.mark.parametrize("body", ["time.sleep(600)", "raise torch.OutOfMemoryError('CUDA out of memory')"])
def test_a_failure_that_a_busy_host_could_cause_is_not_kept(bench, body):
    assert_verdict(bench.run(entry("1 / 0"), mode="test", host_is_busy=True), "crashed")
    with pytest.raises(NeedsQuietHost):
        bench.run(entry(body), mode="test", host_is_busy=True, run_limit_s=0.5)


@gpu_only
def test_only_a_time_with_the_hosts_work_in_it_needs_a_quiet_host(own_task, bench):
    judge = own_task(task_code("rand(n)", "data * 2"), benchmarks=[{"n": 1 << 24}])
    assert judge(entry("return data * 2"), host_is_busy=True).score_us
    synchronises = entry("torch.cuda.synchronize()\nreturn data * 2")
    assert_verdict(judge(synchronises, host_is_busy=True, mode="test"), "passed")
    with pytest.raises(NeedsQuietHost):
        judge(synchronises, host_is_busy=True)


@cpu_only
def test_the_judges_peak_of_memory_is_not_trusted_before_the_tasks_check_has_run(
    own_task, bench, capsys, monkeypatch
):
    check = "def is_right(data, output): return print('checked') or torch.equal(output, data * 2)"
    judge = own_task(task_code("rand(n)", "data * 2", check), check="is_right", tolerance=None)
    judge(entry("return data * 2"), mode="test")  # which validates the task
    monkeypatch.setattr(CpuDevice, "fits_peak", lambda _: print("trusted", file=sys.stderr) or True)
    capsys.readouterr()
    assert_verdict(judge(entry("return data * 2"), mode="test"), "passed")
    assert capsys.readouterr().err.split()[:2] == ["checked", "trusted"]
